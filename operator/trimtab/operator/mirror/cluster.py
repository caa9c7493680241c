"""The live cluster: what the watches, the usage source and the extender all work on."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, repeat
from typing import NamedTuple

import numpy as np

from trimtab.kube.clock import Clock
from trimtab.kube.objects import Meta, Node, Pod, PodSpec
from trimtab.operator.mirror.devices import Devices
from trimtab.operator.mirror.nodes import Nodes
from trimtab.operator.mirror.pods import Pods
from trimtab.operator.mirror.tables import Tables
from trimtab.operator.runtime.metrics import Metrics
from trimtab.scoring.cluster import ledger, observation
from trimtab.scoring.cluster.learning import overload, task_vectors
from trimtab.scoring.kernels.jit import Records
from trimtab.scoring.placement import deferral, ranking, stock
from trimtab.scoring.placement.match import MATCH
from trimtab.scoring.policy import Policy
from trimtab.scoring.policy.settings import settings_of
from trimtab.scoring.resources import HOUR_S, Floats, Ints

WORKLOADS_PER_STEP, NODES_PER_STEP = 200, 25


class Ranked(NamedTuple):
    names: Sequence[str]
    matches: Records


class Room(NamedTuple):
    node: str
    names: list[str]  # of all the nodes that had room
    matches: Records


class Cluster:
    def __init__(self, extender_weight: int = ranking.EXTENDER_WEIGHT, clock: Clock = time.time) -> None:
        self.clock, self.tables = clock, Tables()
        self.tables.state.totals["extender_weight"] = extender_weight
        self.devices = Devices()
        self.nodes = Nodes(self.tables, self.devices)
        self.pods = Pods(self.tables, self.devices, clock)
        self.readers: list[Callable[[observation.Reading], None]] = []  # told while its rows still hold
        self.refresh()

    def follow(self, policy: Policy) -> None:
        tables = self.tables
        before, tables.policy, tables.settings = tables.policy, policy, settings_of(policy)
        if policy.capacity != before.capacity:
            self.nodes.reread()
        if policy.placement.sample_pods != before.placement.sample_pods:
            tables.state.workloads["outdated"][: tables.workloads.count] = True
        tables.wake.set()

    def refresh(self) -> None:
        """Charge nodes with the profiles as they now stand."""
        ledger.refresh(self.tables.state, self.tables.settings, self.clock())

    def rank(self, pod: Pod, node_names: Sequence[str], now_s: float) -> Ranked:
        """Rank the nodes on offer, and book the pod on the best.

        Those where it would take room that a queue has reserved are left out, unless that is all of them.
        """
        self.pods.expire(now_s)
        row, tables, count = self.pods.enrol(pod), self.tables, len(node_names)
        node_rows = np.fromiter(map(self.nodes.rows.get, node_names, repeat(-1)), np.int64, count)
        clear = np.empty(count, np.bool_)
        if 0 < ledger.find_unreserved(tables.state, row, node_rows, clear, now_s) < count:
            node_names, node_rows = list(compress(node_names, clear.tolist())), node_rows[clear]
        matches = np.zeros(len(node_rows), MATCH)
        matches["node"] = node_rows
        best = ranking.rank_nodes(tables.state, tables.settings, row, matches, tables.demand, now_s)
        steers = best >= 0 and tables.policy.steers
        self.pods.book(pod.metadata, row, int(node_rows[best]) if steers else None, now_s)
        return Ranked(node_names, matches)

    def find_room(self, pod: Pod, node_rows: Ints, now_s: float) -> Room | None:
        """Book a deferred pod on the best of these nodes that has real room for it, if any has."""
        self.pods.expire(now_s)
        row, tables = self.pods.enrol(pod), self.tables
        matches = np.zeros(len(node_rows), MATCH)
        matches["node"] = node_rows
        chosen = deferral.choose(tables.state, tables.settings, row, matches, self.tables.demand, now_s)
        room = None
        if chosen >= 0:
            ranked = matches[matches["rank"] != ranking.NO_OPINION]
            if not len(ranked):  # it was the only one, so its terms have yet to be worked out
                ranked = matches[:1].copy()
                ranking.rank_nodes(tables.state, tables.settings, row, ranked, self.tables.demand, now_s)
            names = tables.nodes.keys
            room = Room(names[chosen], [names[each] for each in ranked["node"].tolist()], ranked)
        self.pods.book(pod.metadata, row, chosen if room else None, now_s)
        return room

    def book(self, pod: Pod, node_name: str, now_s: float) -> None:
        self.pods.book(pod.metadata, self.pods.enrol(pod), self.nodes.rows.get(node_name), now_s)

    def expected_usage(self, pod: Pod) -> Floats:
        """Return what a pod like this one would use now, by axis."""
        row, now_s = self.pods.new_row(pod), self.clock()
        state = self.tables.state
        ranking.describe_demand(state, self.tables.settings, row, self.tables.demand, now_s)
        ledger.release(state, row, now_s)
        return np.array(self.tables.demand["vector"]["mean"][:, 0], np.float64)

    def observe(self, reading: observation.Reading, now_s: float, learn: bool) -> None:
        for _ in self.observe_in_steps(reading, now_s, learn):
            pass

    def observe_in_steps(self, reading: observation.Reading, now_s: float, learn: bool) -> Iterator[None]:
        """Take in a reading, and charge nodes anew. Pods may be ranked wherever this yields."""
        self.pods.expire(now_s)
        observation.observe(self.tables.state, self.tables.settings, reading, now_s, learn)
        self.pods.tidy()
        self.nodes.tidy()
        for reader in self.readers:
            reader(reading)
        yield
        yield from self.refresh_in_steps(now_s)
        self.tables.wake.set()

    def refresh_in_steps(self, now_s: float) -> Iterator[None]:
        """Do what `ledger.refresh` does, with the turn of an hour in slices of a millisecond or two."""
        tables = self.tables
        if not ledger.turn_hour(tables.state, now_s):
            ledger.refresh(tables.state, tables.settings, now_s)
            return
        for first in range(0, tables.workloads.count, WORKLOADS_PER_STEP):
            ledger.renew_vectors(tables.state, tables.settings, first, first + WORKLOADS_PER_STEP)
            yield
        for first in range(0, tables.nodes.count, NODES_PER_STEP):
            ledger.recharge_nodes(tables.state, first, first + NODES_PER_STEP, now_s)
            yield


def compile_kernels() -> None:
    """Take a throwaway cluster through every kernel, so that no scheduling request waits for the compiler."""
    cluster = Cluster()
    pod = Pod(Meta(uid="pod"), PodSpec(node_name="node"))
    cluster.nodes.changed(Node(Meta(name="node")))
    cluster.observe(observation.no_reading(), 0.0, learn=True)
    cluster.rank(pod, ["node"], 0.0)
    cluster.observe(observation.no_reading(), float(HOUR_S), learn=True)
    cluster.expected_usage(pod)
    cluster.find_room(pod, np.zeros(1, np.int64), 0.0)
    deferral.may_go(cluster.tables.settings, deferral.new_line(), deferral.turn(0, 0)[1], 0.0, False, 0.0)
    stock.score_of_shares(0.0, 0.0)
    overload.report(cluster.tables.state, 0, 0, 0.0)
    ledger.requests_fit(cluster.tables.counted({}), cluster.tables.state.nodes[0], 0)
    cluster.book(pod, "node", 0.0)
    cluster.pods.changed(pod)
    ledger.resize(cluster.tables.state, 0, cluster.tables.counted({}))
    state = cluster.tables.state
    task_vectors.add_demand(
        state.node_vectors[0], state.pods[0], state.workloads[0], state.task_vectors[0], 0.0
    )
    cluster.pods.deleted("pod")


def export_state(cluster: Cluster, metrics: Metrics) -> None:
    """Have these gauges read the cluster state whenever they are scraped."""
    tables = cluster.tables
    metrics.nodes.set_function(lambda: len(cluster.nodes.rows))
    metrics.pods.set_function(lambda: cluster.pods.bound)
    metrics.in_flight.set_function(lambda: cluster.pods.in_flight)
    metrics.profiles.set_function(lambda: int(np.count_nonzero(tables.state.workloads["learned_s"])))
    metrics.classifier_weight.set_function(lambda: float(tables.state.model["earned_weight"][0]))
