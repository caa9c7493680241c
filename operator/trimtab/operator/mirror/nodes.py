"""Follows the cluster's nodes."""

import asyncio
import itertools
from collections.abc import Callable

import msgspec
import numpy as np

from trimtab.kube.autoscalers import is_leaving
from trimtab.kube.capacity import capacity_of
from trimtab.kube.constraints import admits
from trimtab.kube.objects import Node, PodSpec
from trimtab.kube.requests import quantities
from trimtab.kube.topology import location_of
from trimtab.operator.mirror.devices import Devices
from trimtab.operator.mirror.tables import Tables
from trimtab.scoring.resources import Ints

MAX_REMEMBERED = 512
NODES_PER_TURN = 250  # about a millisecond of the event loop


def constraints_of(spec: PodSpec) -> bytes:
    """Return a key that is equal for pods that may run on the same nodes."""
    return msgspec.json.encode((spec.node_selector, spec.affinity.node_affinity.required, spec.tolerations))


class Nodes:
    def __init__(self, tables: Tables, devices: Devices) -> None:
        self._tables, self._devices = tables, devices
        devices.on_node_change = lambda name: self.changed(self.by_name[name]) if name in self.rows else None
        self._names: dict[str, str] = {}  # by UID
        self.by_name: dict[str, Node] = {}
        self.rows: dict[str, int] = {}  # of nodes that exist; a pod can also name one that does not
        self._eligible: dict[bytes, tuple[list[str], Ints]] = {}  # by constraints
        self.version = 0  # counts the changes to which nodes a pod may use
        self.listeners: list[Callable[[Node], None]] = []  # told of such a node, as it was and as it is

    def changed(self, node: Node) -> None:
        tables, name = self._tables, node.metadata.name
        self._names[node.metadata.uid] = name
        old = self.by_name.get(name)
        if old is None or old.spec != node.spec or old.metadata.labels != node.metadata.labels:
            self._note_change(old or node, node)
        self.by_name[name] = node
        self.rows[name] = row = tables.node_row(name)
        tables.state.nodes["capacity"][row] = capacity_of(node, tables.policy.capacity)
        # A device plugin that DRA has replaced leaves an amount of zero behind.
        stated = {kind: amount for kind, amount in quantities(node.status.allocatable).items() if amount}
        tables.offer(row, self._devices.offered_by(name) | stated)
        tables.state.nodes["zone"][row], tables.state.nodes["rack"][row] = location_of(node.metadata.labels)
        tables.state.nodes["is_leaving"][row] = is_leaving(node)
        tables.wake.set()

    def deleted(self, uid: str) -> None:
        name = self._names.pop(uid, "")
        if name in self.by_name and self.by_name[name].metadata.uid == uid:  # else it was made anew
            self._note_change(self.by_name.pop(name))
            self._tables.state.nodes["has_reading"][self.rows.pop(name)] = False

    async def eligible(self, spec: PodSpec) -> tuple[list[str], Ints]:
        """Return the names and rows of the nodes that a pod's selector, affinity and tolerations allow."""
        key = constraints_of(spec)
        if len(self._eligible) > MAX_REMEMBERED:
            self._eligible = {}
        remembered = self._eligible  # if nodes change meanwhile, this answer is not kept
        if key not in remembered:
            names = []
            for count, node in enumerate(list(self.by_name.values()), 1):
                if admits(node, spec):
                    names.append(node.metadata.name)
                if count % NODES_PER_TURN == 0:
                    await asyncio.sleep(0)
            names = [name for name in names if name in self.rows]
            remembered[key] = names, np.array([self.rows[name] for name in names], np.int64)
        return remembered[key]

    def reread(self) -> None:
        for node in list(self.by_name.values()):
            self.changed(node)

    def tidy(self) -> None:
        """Give back the rows of nodes that have gone, once their pods have gone too."""
        gone = {row for name, row in self._tables.nodes.by_key.items() if name not in self.rows}
        for row in gone and gone - self._tables.in_use("node"):
            self._tables.drop_node(row)

    def _note_change(self, *versions: Node) -> None:
        self._eligible, self.version = {}, self.version + 1
        for listener, node in itertools.product(self.listeners, versions):
            listener(node)
