"""One pass for one pool. Its inputs are copied on the event loop, and all the rest runs on another thread."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trimtab.operator.cluster.cluster import Cluster
from trimtab.operator.queues.entries import Entry
from trimtab.operator.queues.holds import HOLD, expected_ends_s
from trimtab.operator.queues.jobs import Jobs
from trimtab.operator.queues.pools import Members, Pool
from trimtab.scoring.forecast.run_times import RunTimes
from trimtab.scoring.graphs.ranks import upward_ranks_s
from trimtab.scoring.jit import Records
from trimtab.scoring.policy.queue import QueuePolicy
from trimtab.scoring.queueing import thresholds
from trimtab.scoring.queueing.model import CATEGORIES, SLOWDOWNS
from trimtab.scoring.queueing.snapshot import Decision, Reservation, Running, Snapshot, Waiting, decide
from trimtab.scoring.queueing.steering import ReservedRoom, reserved_room
from trimtab.scoring.resources import CPU, Bools, Floats, Ints
from trimtab.scoring.state import MAX_COUNTED


class Inputs(NamedTuple):
    now_s: float
    policy: QueuePolicy
    members: Members
    allocatable: Floats  # of the real nodes
    waiting: Records
    holds: Records
    slowdowns: Records
    ranks_s: Mapping[Entry, float]  # of the Jobs in a graph


@dataclass(frozen=True)
class Plan:
    inputs: Inputs  # with `waiting` in the decision's order of rows
    entries: list[Entry]  # by row
    columns: Ints  # the cluster's, that the snapshot counted
    decision: Decision
    room: ReservedRoom

    def nodes_of(self, nodes: list[int]) -> list[str | None]:
        """None stands for a node that has yet to come."""
        return [self.inputs.members.name_of(node) for node in nodes]


def gather(pool: Pool, jobs: Jobs, cluster: Cluster, now_s: float) -> Inputs:
    waiting, holds, members = jobs.waiting.records, jobs.holds.table.records, pool.members
    return Inputs(
        now_s,
        pool.policy,
        members,
        cluster.tables.state.nodes["allocatable"][members.rows],
        waiting[waiting["used"] & (waiting["queue"] == hash(pool.name))],
        holds.take(np.flatnonzero(holds["used"] & np.isin(holds["node"], members.rows))),  # a mask is slower
        pool.slowdowns.copy(),
        jobs.survey.ranks_s,
    )


def make_plan(inputs: Inputs, before: Plan | None) -> Plan:
    rows = inputs.waiting[np.lexsort((inputs.waiting["arrival"], inputs.waiting["submit_s"]))]
    inputs, entries = inputs._replace(waiting=rows), rows["entry"].tolist()
    asked = np.concatenate([rows["requests"], inputs.holds["requests"][inputs.holds["awaited"]]])
    columns = np.flatnonzero(asked.any(axis=0) | (np.arange(MAX_COUNTED) == CPU))
    allocatable, requests = _amounts(inputs, columns)
    eligible, masks = _masks(inputs)
    running, awaited = _running(inputs, columns, allocatable.shape[1])
    waiting = Waiting(rows["pods"], requests, masks, rows["submit_s"], rows["priority"], rows["estimate_s"])
    waiting = waiting._replace(is_sweep=rows["is_sweep"], upward_rank_s=_ranks_s(inputs, entries))
    promised = _promised(before, inputs.members, entries) if before else {}
    snapshot = Snapshot(inputs.now_s, allocatable, eligible, running, waiting, promised, inputs.slowdowns)
    snapshot = snapshot._replace(topology=inputs.members.places(inputs.policy.allocation))
    decision = decide(snapshot, inputs.policy)
    return Plan(inputs, entries, columns, decision, reserved_room(snapshot, decision, awaited))


def compile_planner() -> None:
    """Plan one job, so that no pass has to wait for the compiler."""
    one, first, policy = np.ones((1, 1)), np.zeros(1, np.int64), QueuePolicy()
    waiting = Waiting(first + 1, one, first, one[0], first, one[0])
    decide(Snapshot(1.0, one, one > 0, Running(first, one, one[0]), waiting), policy)
    expected_ends_s(np.zeros(1, HOLD), 1.0, 1.0)
    upward_ranks_s(one[0], np.zeros((0, 2), np.int64))
    thresholds.learn(np.zeros(CATEGORIES, SLOWDOWNS), 1.0, 1.0, 1.0, 1.0)
    times = RunTimes()
    times.learn("", None, None, 1.0, 1.0)
    times.estimate_s(policy.estimates, "", None, None, 1.0)


def _amounts(inputs: Inputs, columns: Ints) -> tuple[Floats, Floats]:
    """What nodes offer and what Jobs ask, with up to two made-up resources after the real ones."""
    members, waiting = inputs.members, inputs.waiting
    coming = np.tile(members.template_allocatable, (members.coming, 1))
    offered = [np.concatenate([inputs.allocatable, coming])[:, columns]]
    asked, places = [waiting["requests"][:, columns]], np.arange(len(offered[0]))
    if any(apart := [ask.one_per_node for ask in waiting["ask"].tolist()]):
        offered.append(np.ones(len(places)))
        asked.append(np.array(apart))
    if members.coming:  # the allocator fills the fullest node first, and this makes new ones the emptiest
        offered.append(places >= len(members.nodes))
        asked.append(np.zeros(len(waiting)))
    return np.column_stack(offered)[:, :MAX_COUNTED], np.column_stack(asked)[:, :MAX_COUNTED]


def _ranks_s(inputs: Inputs, entries: list[Entry]) -> Floats | None:
    """A Job that nothing runs after ranks by its own run time."""
    if inputs.policy.order != "upward-rank":
        return None
    return np.array([inputs.ranks_s.get(entry, entry.estimate_s) for entry in entries], float)


def _masks(inputs: Inputs) -> tuple[Bools, Ints]:
    members, asks = inputs.members, inputs.waiting["ask"].tolist()
    kinds = {ask.constraints: ask.spec for ask in asks}
    places = {constraints: place for place, constraints in enumerate(kinds)}
    eligible = np.array([members.mask(*kind) for kind in kinds.items()], np.bool_)
    masks = np.array([places[ask.constraints] for ask in asks], np.int64)
    return eligible.reshape(len(kinds), len(members.nodes) + members.coming), masks


def _running(inputs: Inputs, columns: Ints, width: int) -> tuple[Running, Ints]:
    """The pods that never end become one for each node. Also returns the nodes where a pod is awaited."""
    holds, rows = inputs.holds, inputs.members.rows
    places = np.zeros(rows.max(initial=0) + 1, np.int64)
    places[rows] = np.arange(len(rows))
    nodes, requests = (
        places[holds["node"]],
        np.pad(holds["requests"][:, columns], ((0, 0), (0, width - len(columns)))),
    )
    end_s = expected_ends_s(holds, inputs.now_s, inputs.policy.estimates.unknown_seconds)
    endless, lasting = np.isinf(end_s), np.zeros((len(rows), width))
    np.add.at(lasting, nodes[endless], requests[endless])
    served = np.flatnonzero(lasting.any(axis=1))
    running = Running(
        np.concatenate([nodes[~endless], served]),
        np.concatenate([requests[~endless], lasting[served]]),
        np.concatenate([end_s[~endless], np.full(len(served), np.inf)]),
    )
    return running, nodes[holds["awaited"]]


def _promised(before: Plan, members: Members, entries: list[Entry]) -> dict[int, Reservation]:
    """The last pass's reservations, in this one's numbers."""
    rows = {entry: row for row, entry in enumerate(entries)}
    moved = members.nodes if before.inputs.members is not members else ()
    places: dict[str | None, int] = {node.metadata.name: place for place, node in enumerate(moved)}
    promised = {}
    for old_row, (start_s, nodes) in before.decision.reservations.items():
        if (row := rows.get(before.entries[old_row])) is not None:
            if before.inputs.members is not members:
                nodes = [places.get(name, -1) for name in before.nodes_of(nodes)]
            promised[row] = Reservation(start_s, nodes)
    return promised
