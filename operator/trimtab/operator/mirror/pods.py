"""Follows every pod that holds a node, whoever placed it, and those booked on the way there."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from trimtab.kube.annotations import ADMITTED_BY
from trimtab.kube.clock import Clock
from trimtab.kube.constraints import has_preferences
from trimtab.kube.identity import is_batch
from trimtab.kube.objects import Meta, Pod, parse_time_s
from trimtab.kube.requests import Amounts, added, effective_requests, holds_capacity, sizes_of
from trimtab.kube.spreading import soft_spread_of
from trimtab.kube.topology import data_location_of, tag_of
from trimtab.operator.mirror.devices import Devices
from trimtab.operator.mirror.tables import Tables, WorkloadKey
from trimtab.remote.usage.source import PodKey
from trimtab.scoring.cluster import ledger
from trimtab.scoring.cluster.state import LEFT, set_terms, with_room
from trimtab.scoring.resources import Floats

BOOKING_S = 10.0  # a binding that the watch has not shown by now has failed
TERMINATING = -1  # a spread group that no new pod is in
MAX_NEWCOMERS = 1000


class Newcomer(NamedTuple):
    pod: Meta
    node: str


class Placed(msgspec.Struct, gc=False):  # or each full collection would walk every pod
    row: int
    key: PodKey
    workload: WorkloadKey
    host_network: bool


class Pods:
    def __init__(self, tables: Tables, devices: Devices, clock: Clock) -> None:
        self._tables, self._devices, self._clock = tables, devices, clock
        self._bound: dict[str, Placed] = {}  # by UID
        self._booked: dict[str, tuple[int, float]] = {}  # UID to row and expiry, oldest first
        self._left: list[Placed] = []
        self.by_key: dict[PodKey, Placed] = {}  # the bound, and those that a reading may still show
        self.newcomers = deque[Newcomer](maxlen=MAX_NEWCOMERS)  # bound from outside the queues
        self.on_change: Callable[[], None] = lambda: None  # a pod has taken room, or has left it
        self._last_sizes: object = None
        self._last_requests = tables.counted({})

    @property
    def bound(self) -> int:
        return len(self._bound)

    @property
    def in_flight(self) -> int:
        return len(self._booked)

    def row_of(self, uid: str) -> int | None:
        """Return a pod's row in the ledger, or None if the pod is not bound."""
        return placed.row if (placed := self._bound.get(uid)) else None

    def rows_of(self, uids: Iterable[str]) -> dict[str, int]:
        """Return the ledger's row for each of these pods that is still bound, by UID."""
        return {uid: self._bound[uid].row for uid in uids if uid in self._bound}

    def changed(self, pod: Pod) -> None:
        if not holds_capacity(pod):
            if pod.spec.node_name:
                self.deleted(pod.metadata.uid)
        elif placed := self._bound.get(pod.metadata.uid):
            requests = self.requests_of(pod)
            if (requests != self._tables.state.pods["requests"][placed.row]).any():
                ledger.resize(self._tables.state, placed.row, requests)
        else:
            self._bind(pod)
        if pod.metadata.deletion_timestamp and (placed := self._bound.get(pod.metadata.uid)):
            groups = self._tables.state.pods["spread_group"]
            if groups[placed.row]:  # kube-scheduler no longer counts it, so its replacement may join it
                groups[placed.row] = TERMINATING
            gone_by_s = parse_time_s(pod.metadata.deletion_timestamp) or math.inf
            set_terms(self._tables.state, [placed.row], gone_by_s=gone_by_s)

    def deleted(self, uid: str) -> None:
        if booking := self._booked.pop(uid, None):
            ledger.release(self._tables.state, booking[0], self._clock())
        if placed := self._bound.pop(uid, None):
            ledger.release(self._tables.state, placed.row, self._clock())
            self._left.append(placed)
        if booking or placed:
            self._tables.wake.set()
            self.on_change()

    def book_places(self, pod: Pod, requests: Floats, node_rows: list[int]) -> list[int]:
        """Book room on these nodes for admitted pods like this one, and return the ledger's rows for them."""
        tables, like, now_s = self._tables, self.new_row(pod), self._clock()
        tables.state.pods["requests"][like] = requests
        tables.state = with_room(tables.state, pods=tables.state.totals["pod_count"][0] + len(node_rows))
        rows = np.empty(len(node_rows), np.int64)
        ledger.book_places(tables.state, tables.settings, like, np.array(node_rows, np.int64), rows, now_s)
        ledger.release(tables.state, like, now_s)
        return list(rows.tolist())

    def release_places(self, rows: list[int]) -> None:
        for row in rows:
            ledger.release(self._tables.state, row, self._clock())
            self._tables.wake.set()

    def enrol(self, pod: Pod) -> int:
        """Return a row for a pod that is about to be scored, and undo any booking by an earlier attempt."""
        if booking := self._booked.pop(pod.metadata.uid, None):
            ledger.unbook(self._tables.state, booking[0])
            return booking[0]
        return self.new_row(pod)

    def new_row(self, pod: Pod) -> int:
        tables = self._tables
        workload = tables.workload_row_of(pod)
        requests = self.requests_of(pod)
        if tables.state.totals["pod_count"][0] == len(tables.state.pods):
            tables.state = with_room(tables.state, pods=len(tables.state.pods) + 1)
        deadline_s = float(pod.spec.active_deadline_seconds or math.inf)
        row = ledger.enrol(tables.state, workload, requests, is_batch(pod), deadline_s)
        if any(location := data_location_of(pod.metadata.annotations)):
            tables.state.pods["data_zone"][row], tables.state.pods["data_rack"][row] = location
        if has_preferences(pod.spec):
            tables.state.pods["has_preferences"][row] = True
        if spread := soft_spread_of(pod):
            pods = tables.state.pods
            pods["spread_group"][row], pods["declares_spread"][row] = tag_of(spread.group), spread.is_declared
            pods["host_skew"][row], pods["zone_skew"][row] = spread.host_skew, spread.zone_skew
        return row

    def book(self, meta: Meta, row: int, node_row: int | None, now_s: float) -> None:
        """Charge an enrolled pod to its likely node, or give its row back if there is none."""
        # An extender that wakes from a freeze is asked about pods that were bound meanwhile.
        if node_row is None or meta.uid in self._bound:
            ledger.release(self._tables.state, row, now_s)
        else:
            ledger.book(self._tables.state, self._tables.settings, row, node_row, now_s)
            self._booked[meta.uid] = (row, now_s + BOOKING_S)
            if ADMITTED_BY not in meta.annotations:  # a queue's plan counts it from now on
                self.newcomers.append(Newcomer(meta, self._tables.nodes.keys[node_row]))

    def expire(self, now_s: float) -> None:
        while self._booked and (oldest := next(iter(self._booked.items())))[1][1] <= now_s:
            self.deleted(oldest[0])

    def tidy(self) -> None:
        """Drop the names of pods whose rows the last reading freed. Call it before any row is reused."""
        status = self._tables.state.pods["status"]
        for placed in self._left:
            if status[placed.row] != LEFT and self.by_key.get(placed.key) is placed:
                del self.by_key[placed.key]
        self._left = [placed for placed in self._left if status[placed.row] == LEFT]

    def _bind(self, pod: Pod) -> None:
        tables, meta = self._tables, pod.metadata
        row, node_row = self.enrol(pod), tables.node_row(pod.spec.node_name)
        ledger.bind(tables.state, tables.settings, row, node_row, bound_at_s(pod, self._clock()))
        workload = tables.workloads.keys[int(tables.state.pods["workload"][row])]
        placed = Placed(row, (sys.intern(meta.namespace), meta.name), workload, pod.spec.host_network)
        self._bound[meta.uid] = self.by_key[placed.key] = placed
        if ADMITTED_BY not in meta.annotations:
            self.newcomers.append(Newcomer(meta, pod.spec.node_name))
        self.on_change()

    def requests_of(self, pod: Pod) -> Floats:
        """Return a pod's requests by column. Do not change the array: the next pod of this size shares it."""
        if pod.spec.resource_claims:
            return self._tables.counted(self.amounts_of(pod))
        if (sizes := sizes_of(pod)) != self._last_sizes:
            self._last_sizes, self._last_requests = sizes, self._tables.counted(self.amounts_of(pod))
        return self._last_requests

    def amounts_of(self, pod: Pod, sharers: int = 1) -> Amounts:
        """Return a pod's requests by name, with its devices. `sharers` pods divide its named claims."""
        return added(effective_requests(pod), self._devices.claimed_by(pod, sharers)) | {"pods": 1.0}


def bound_at_s(pod: Pod, now_s: float) -> float:
    """Return when a pod was bound, by its own timestamps, so that a restarted operator knows it too."""
    scheduled = (c.last_transition_time for c in pod.status.conditions if c.type == "PodScheduled")
    stamp = next(scheduled, "") or pod.status.start_time or pod.metadata.creation_timestamp
    return min(now_s, (parse_time_s(stamp) or now_s) + 1)  # stamps are rounded down to the second
