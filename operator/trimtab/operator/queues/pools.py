"""Follows Queues, and divides the cluster's nodes among them."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from trimtab.kube.constraints import admits
from trimtab.kube.objects import Meta, Node, NodeSpec, Taint
from trimtab.kube.queue_spec import QueueSpec
from trimtab.operator.mirror.cluster import Cluster
from trimtab.operator.queues.queued_job import PodSet
from trimtab.operator.runtime.conditions import Verdicts
from trimtab.scoring.cluster.state import MAX_COUNTED
from trimtab.scoring.errors import InputError
from trimtab.scoring.kernels.jit import Records
from trimtab.scoring.policy.queue import Allocation, QueuePolicy
from trimtab.scoring.policy.sharing import Window, teams_by_namespace
from trimtab.scoring.queueing.model import CATEGORIES, NO_TEAM, SLOWDOWNS
from trimtab.scoring.queueing.plan import topology
from trimtab.scoring.queueing.pools import divide_nodes
from trimtab.scoring.queueing.sharing.model import closed_by
from trimtab.scoring.queueing.sharing.recall import team_numbers
from trimtab.scoring.resources import Bools, Floats, Ints
from trimtab.scoring.wording import counted

MAX_MASKS = 10_000
DEFAULT_PODS = 110


@dataclass(frozen=True)
class Members:
    """A pool's nodes. Those yet to come follow the real ones. A change makes a new one of these."""

    nodes: list[Node]
    rows: Ints
    coming: int = 0
    template: Node = field(default_factory=Node)
    template_allocatable: Floats = field(default_factory=lambda: np.zeros(MAX_COUNTED))
    _masks: dict[bytes, Bools] = field(default_factory=dict)
    _closed: dict[str, Bools] = field(default_factory=dict)
    _places: dict[tuple[str, ...], Ints] = field(default_factory=dict)

    @cached_property
    def keys(self) -> Ints:
        """Return a number for each node that stays the same from one cycle to the next."""
        return np.array([*(hash(node.metadata.name) for node in self.nodes), *range(self.coming)], np.int64)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {node.metadata.name: number for number, node in enumerate(self.nodes)}

    def mask(self, pod_set: PodSet) -> Bools:
        """Return which nodes the pods of a set may use."""
        constraints, spec = pod_set.constraints, pod_set.spec
        if (mask := self._masks.get(constraints)) is None:
            if len(self._masks) > MAX_MASKS:
                self._masks.clear()
            real = [admits(node, spec) for node in self.nodes]
            mask = np.array(real + [admits(self.template, spec)] * self.coming, np.bool_)
            self._masks[constraints] = mask
        if pod_set.barred:
            mask = mask.copy()
            mask[[self.numbers[name] for name in pod_set.barred & self.numbers.keys()]] = False
        return mask

    def places(self, allocation: Allocation) -> Ints | None:
        """Return each node's place in topology order, if the scheme needs it. A node yet to come has none."""
        if allocation.scheme == "scattered":
            return None
        if (keys := allocation.topology_keys) not in self._places:
            metas = [node.metadata for node in self.nodes]
            real = topology.places([meta.name for meta in metas], [meta.labels for meta in metas], keys)
            self._places[keys] = np.pad(real, (0, self.coming), constant_values=topology.UNLABELLED)
        return self._places[keys]

    def closed(self, windows: tuple[Window, ...]) -> Bools | None:
        """Return [window, node] the nodes that each maintenance window closes, if there is any window."""
        if windows and (key := str(windows)) not in self._closed:
            nodes = [*self.nodes, *[self.template] * self.coming]
            self._closed[key] = closed_by(windows, [node.metadata.labels for node in nodes])
        return self._closed[str(windows)] if windows else None

    def name_of(self, node: int) -> str | None:
        return self.nodes[node].metadata.name if node < len(self.nodes) else None


@dataclass
class Pool:
    name: str
    spec: QueueSpec
    policy: QueuePolicy
    stated: Any  # the spec as it was written
    slowdowns: Records = field(default_factory=lambda: np.zeros(CATEGORIES, SLOWDOWNS))
    completions: int = 0  # of its Jobs, so far
    members: Members = field(default_factory=lambda: Members([], np.zeros(0, np.int64)))
    held_again_s: deque[float] = field(default_factory=deque)  # when, within the last hour
    ceded: Counter[str] = field(default_factory=Counter)  # nodes that it selects, by the Queue that has them
    _teams: tuple[QueuePolicy | None, dict[str, int]] = (None, {})  # by namespace, under that policy

    def team_of(self, namespace: str) -> int:
        """Return the number of a namespace's team."""
        if self._teams[0] is not self.policy:
            numbers, owners = team_numbers(self.policy), teams_by_namespace(self.policy.teams)
            self._teams = self.policy, {name: numbers[team] for name, team in owners.items()}
        return self._teams[1].get(namespace, NO_TEAM)

    def selects(self, node: Node) -> bool:
        return self.spec.node_selector.items() <= node.metadata.labels.items()

    def allows(self, namespace: str) -> bool:
        allowed = self.spec.allowed_namespaces
        return not allowed or namespace in allowed or self.team_of(namespace) != NO_TEAM


class Pools:
    def __init__(self, cluster: Cluster, on_change: Callable[[], None]) -> None:
        self.by_name: dict[str, Pool] = {}  # the accepted
        self.objects: dict[str, dict[str, Any]] = {}  # all, by name
        self._cluster, self._on_change = cluster, on_change
        self._refusals: dict[str, str] = {}
        self.are_outdated = True
        cluster.nodes.listeners.append(self._note_node)

    def changed(self, body: dict[str, Any]) -> None:
        meta = body["metadata"]
        name, before = meta["name"], self.objects.get(meta["name"], {}).get("metadata", {})
        self.objects[name] = body
        if (before.get("uid"), before.get("generation")) == (meta["uid"], meta["generation"]):
            return
        self._refusals[name] = self._apply(name, body.get("spec") or {})
        if name not in self.by_name and "lastAccepted" in body.get("status", {}):
            self._apply(name, body["status"]["lastAccepted"])  # restarted beside a bad edit
        self._invalidate()

    def deleted(self, uid: str) -> None:
        for name in [name for name, body in self.objects.items() if body["metadata"]["uid"] == uid]:
            del self.objects[name], self._refusals[name]
            self.by_name.pop(name, None)
            self._invalidate()

    def refresh(self) -> bool:
        """Follow the Policy and the nodes. Return whether the pools were divided anew."""
        for pool in self.by_name.values():
            if pool.spec.policy is None and pool.policy != self._cluster.tables.policy.queue:
                pool.policy = self._cluster.tables.policy.queue
                self._on_change()
        if not self.are_outdated:
            return False
        self.are_outdated = False
        self._divide()
        return True

    def holds_resumed(self, name: str) -> bool:
        return name in self.by_name and self.by_name[name].spec.hold_resumed

    def verdicts(self, name: str) -> Verdicts:
        pool, refusal = self.by_name.get(name), self._refusals[name]
        effect = "The last accepted spec stays in force." if pool else "The Queue's Jobs wait."
        verdicts = {"Accepted": (True, "Valid", "The spec is in force.")}
        if refusal:
            verdicts["Accepted"] = (False, "Invalid", f"{refusal}. {effect}")
        if pool and pool.ceded:
            others = ", ".join(f"{counted(n, 'node')} to {other}" for other, n in sorted(pool.ceded.items()))
            verdicts["Exclusive"] = (
                False,
                "Overlap",
                f"A node serves one Queue. This one leaves {others}.",
            )
        elif pool:
            verdicts["Exclusive"] = (True, "NoOverlap", "The Queue has every node that it selects.")
        if pool and pool.policy.allocation.scheme != "scattered":
            verdicts["TopologyKnown"] = _topology_verdict(pool.members.nodes, pool.policy.allocation)
        return verdicts

    def _note_node(self, node: Node) -> None:
        """Divide anew only for a node that some Queue selects, since a division holds up the extender."""
        self.are_outdated |= any(pool.selects(node) for pool in self.by_name.values())

    def _invalidate(self) -> None:
        self.are_outdated = True
        self._on_change()

    def _apply(self, name: str, stated: Any) -> str:
        """Put a Queue's spec in force, and return why it was refused, or an empty string."""
        try:
            spec = QueueSpec.parse(stated, "spec")
        except InputError as error:
            return str(error)
        pool = Pool(name, spec, spec.policy or self._cluster.tables.policy.queue, stated)
        if name in self.by_name:
            pool.slowdowns, pool.held_again_s = self.by_name[name].slowdowns, self.by_name[name].held_again_s
        self.by_name[name] = pool
        return ""

    def _divide(self) -> None:
        """Give each node to one Queue. Among equally narrow selectors, the oldest Queue wins."""

        def age(pool: Pool) -> tuple[str, str]:
            return self.objects[pool.name]["metadata"].get("creationTimestamp", ""), pool.name

        pools, rows = sorted(self.by_name.values(), key=age), self._cluster.nodes.rows
        by_name = self._cluster.nodes.by_name
        wanted = {name for pool in pools for name, node in by_name.items() if pool.selects(node)}
        nodes = [by_name[name] for name in sorted(wanted)]
        owners = divide_nodes(
            [pool.spec.node_selector for pool in pools], [node.metadata.labels for node in nodes]
        )
        for number, pool in enumerate(pools):
            selected = [owner for node, owner in zip(nodes, owners, strict=True) if pool.selects(node)]
            pool.ceded = Counter(pools[owner].name for owner in selected if owner != number)
            own = [nodes[place] for place in np.flatnonzero(owners == number)]
            own_rows = np.array([rows[node.metadata.name] for node in own], np.int64)
            pool.members = Members(own, own_rows, *self._coming(pool, len(selected)))

    def _coming(self, pool: Pool, present: int) -> tuple[int, Node, Floats]:
        if (scaling := pool.spec.scaling) is None:
            return 0, Node(), np.zeros(MAX_COUNTED)
        node = scaling.node
        taints = tuple(Taint(taint.key, taint.value, taint.effect) for taint in node.taints)
        template = Node(Meta(labels=node.labels | pool.spec.node_selector), NodeSpec(taints=taints))
        allocatable = self._cluster.tables.counted({"pods": DEFAULT_PODS} | node.allocatable)
        return max(0, scaling.max_nodes - present), template, allocatable


def _topology_verdict(nodes: list[Node], allocation: Allocation) -> tuple[bool, str, str]:
    wanted = set(allocation.topology_keys)
    lacking = [node.metadata for node in nodes if not wanted <= node.metadata.labels.keys()]
    if not lacking:
        return True, "Labelled", "Every node has the topology labels."
    example = f"{lacking[0].name} lacks {min(wanted - lacking[0].labels.keys())[:400]}"
    return False, "MissingLabels", f"{counted(len(lacking), 'node')} can be in no block: {example}."
