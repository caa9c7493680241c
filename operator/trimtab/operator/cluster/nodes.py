"""Follows the cluster's nodes."""

from trimtab.operator.cluster.tables import Tables
from trimtab.simcore.kube.capacity import capacity_of
from trimtab.simcore.kube.objects import Node
from trimtab.simcore.kube.requests import quantities


class Nodes:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._names: dict[str, str] = {}  # by UID
        self.by_name: dict[str, Node] = {}
        self.rows: dict[str, int] = {}  # of nodes that exist; a pod can also name one that does not

    def changed(self, node: Node) -> None:
        tables, name = self._tables, node.metadata.name
        self._names[node.metadata.uid] = name
        self.by_name[name] = node
        self.rows[name] = row = tables.node_row(name)
        tables.state.nodes["capacity"][row] = capacity_of(node, tables.policy.capacity)
        tables.state.nodes["allocatable"][row] = tables.counted(quantities(node.status.allocatable))

    def deleted(self, uid: str) -> None:
        name = self._names.pop(uid, "")
        if name in self.by_name and self.by_name[name].metadata.uid == uid:  # else it was made anew
            del self.by_name[name]
            self._tables.state.nodes["has_reading"][self.rows.pop(name)] = False

    def reread(self) -> None:
        for node in list(self.by_name.values()):
            self.changed(node)

    def aliases(self) -> dict[str, str]:
        """Every way that a series may name a node. Safe to call from another thread."""
        nodes = self.by_name.copy()
        aliases = {found.address: name for name, node in nodes.items() for found in node.status.addresses}
        return aliases | {name: name for name in nodes}

    def tidy(self) -> None:
        """Give back the rows of nodes that have gone, once their pods have gone too."""
        gone = {row for name, row in self._tables.nodes.by_key.items() if name not in self.rows}
        for row in gone and gone - self._tables.in_use("node"):
            self._tables.drop_node(row)
