"""What holds room on each node, and until when: bound pods, and the places of admitted pods.

The pods of a node that have no end share one row, which keeps the copy that each pass takes small.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np

from trimtab.operator.cluster.cluster import Cluster
from trimtab.operator.cluster.pods import bound_at_s
from trimtab.operator.queues.marks import ADMITTED_BY
from trimtab.operator.queues.table import Table
from trimtab.scoring.forecast.run_times import corrected_s
from trimtab.scoring.jit import Records, record, threaded_kernel
from trimtab.scoring.resources import Floats
from trimtab.scoring.state import MAX_COUNTED
from trimtab.simcore.kube.identity import is_batch
from trimtab.simcore.kube.objects import Meta, Pod, parse_time_s

HOLD = record(
    used="?",
    node="i8",  # the cluster's row
    requests=("f8", MAX_COUNTED),
    awaited="?",  # its pod has yet to be bound
    gone_by_s="f8",  # for a pod that is being deleted
    start_s="f8",
    estimate_s="f8",  # infinite for a service, NaN if unknown
    limit_s="f8",
)

# Starting, stopping and reporting take a moment. To call such a pod overdue would open a hole that is none.
WRAP_UP_S, MOMENT_S = 10.0, 0.5
MAX_NEWCOMERS = 1000


class Newcomer(NamedTuple):
    pod: Meta
    node: str


class Holds:
    def __init__(self, cluster: Cluster, stir: Callable[[], None]) -> None:
        self.table = Table(HOLD)
        self.newcomers = deque[Newcomer](maxlen=MAX_NEWCOMERS)  # from outside, since the last pass
        self._cluster, self._stir = cluster, stir
        self._services: defaultdict[int, dict[str, int]] = defaultdict(dict)  # by node, the pods' rows by UID
        self._service_nodes: dict[str, int] = {}  # by UID

    @property
    def node_rows(self) -> Mapping[str, int]:
        return self._cluster.nodes.rows

    def changed(self, pod: Pod) -> None:
        """Call it after the cluster's own mirror of pods."""
        meta, pods = pod.metadata, self._cluster.tables.state.pods
        pod_row = self._cluster.pods.row_of(meta.uid)
        if pod_row is None:
            return self.deleted(meta.uid)
        node, requests = pods["node"].item(pod_row), pods["requests"][pod_row]
        gone_by_s = parse_time_s(meta.deletion_timestamp) or math.inf
        if (row := self.table.rows.by_key.get(meta.uid)) is not None:
            self.table.records["requests"][row], self.table.records["gone_by_s"][row] = requests, gone_by_s
            return None
        limit_s, is_new = pod.spec.active_deadline_seconds or math.inf, meta.uid not in self._service_nodes
        estimate_s = math.nan if is_batch(pod) and limit_s == math.inf else limit_s
        if estimate_s == gone_by_s == math.inf:
            self._service_nodes[meta.uid], self._services[node][meta.uid] = node, pod_row
            if is_new and (shared := self.table.rows.by_key.get(node)) is not None:
                self.table.records["requests"][shared] += requests
            else:
                self._add_up_services(node)
        else:
            self.deleted(meta.uid)
            self.table.put(meta.uid, node, requests, False, gone_by_s, bound_at_s(pod), estimate_s, limit_s)
        if is_new and ADMITTED_BY not in meta.annotations:
            self.newcomers.append(Newcomer(meta, pod.spec.node_name))
        return self._stir() if is_new else None

    def deleted(self, uid: str) -> None:
        if (node := self._service_nodes.pop(uid, None)) is not None:
            del self._services[node][uid]
            self._add_up_services(node)
        if self.table.drop(uid) or node is not None:
            self._stir()

    def _add_up_services(self, node: int) -> None:
        """Afresh, since subtracting would leave rounding errors behind."""
        if rows := list(self._services[node].values()):
            requests = self._cluster.tables.state.pods["requests"][rows].sum(axis=0)
            self.table.put(node, node, requests, False, math.inf, 0.0, math.inf, math.inf)
        else:
            self.table.drop(node)

    def expect(self, pod_uid: str, start_s: float | None, estimate_s: float, limit_s: float) -> None:
        """Give a pod the times of its Job."""
        if (row := self.table.rows.by_key.get(pod_uid)) is not None:
            hold = self.table.records[row]
            hold["start_s"] = hold["start_s"] if start_s is None else start_s
            hold["estimate_s"], hold["limit_s"] = estimate_s, limit_s

    def expect_end(self, key: Hashable, end_s: float, deadline_s: float) -> None:
        """Replace a hold's estimate by what its Job has reported."""
        if (row := self.table.rows.by_key.get(key)) is not None:
            hold = self.table.records[row]
            hold["estimate_s"], hold["limit_s"] = (
                max(MOMENT_S, s - hold["start_s"]) for s in (end_s, deadline_s)
            )


def expected_ends_s(holds: Records, now_s: float, unknown_s: float) -> Floats:
    """Always in the future, because room is free only once its pod has gone."""
    estimate_s = np.where(np.isnan(holds["estimate_s"]), unknown_s, holds["estimate_s"])
    end_s = holds["start_s"] + estimate_s
    _correct_overdue(np.ascontiguousarray(holds), estimate_s, end_s, float(now_s))
    leaving = np.isfinite(holds["gone_by_s"])
    end_s[leaving] = holds["gone_by_s"][leaving]
    end_s[leaving & (end_s + WRAP_UP_S <= now_s)] = np.nan  # stuck, as on a node that does not answer
    return np.asarray(np.maximum(end_s, now_s + MOMENT_S))


@threaded_kernel
def _correct_overdue(holds: Records, estimate_s: Floats, end_s: Floats, now_s: float) -> None:
    for row in range(len(holds)):
        if end_s[row] + WRAP_UP_S <= now_s:
            start_s = holds[row].start_s
            end_s[row] = start_s + corrected_s(estimate_s[row], holds[row].limit_s, now_s - start_s)
