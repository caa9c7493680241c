"""Judges the node of a pod that was bound with no call for ranks, so that `explain` has something to show.

kube-scheduler makes no such call where only one node fits. A replica cannot tell that from a call that went
to another replica, whose decision then comes first.
"""

from trimtab.kube.annotations import is_queued
from trimtab.kube.objects import Pod
from trimtab.kube.requests import holds_capacity
from trimtab.operator.mirror.cluster import Cluster
from trimtab.operator.placement.explain.decisions import Decisions


class Hindsight:
    """Follows pods. It must hear of each before the ledger does, so as to see the node without it."""

    def __init__(self, cluster: Cluster, decisions: Decisions, scheduler_name: str) -> None:
        self._cluster, self._decisions, self._scheduler_name = cluster, decisions, scheduler_name
        self._unbound: set[str] = set()  # by UID

    def changed(self, pod: Pod) -> None:
        uid, node = pod.metadata.uid, pod.spec.node_name
        if not node and pod.spec.scheduler_name == self._scheduler_name and not is_queued(pod):
            self._unbound.add(uid)
        elif uid in self._unbound:
            self._unbound.remove(uid)
            if holds_capacity(pod) and uid not in self._decisions:
                now_s = self._cluster.clock()
                names, matches = self._cluster.rank(pod, [node], now_s)
                self._decisions.record(
                    pod, self._decisions.outcome_of(matches), names, matches, now_s, in_hindsight=True
                )

    def deleted(self, uid: str) -> None:
        self._unbound.discard(uid)
