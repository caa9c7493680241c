"""The room that queues count on, by the cluster's own node rows."""

import math

import numpy as np

from trimtab.scoring.queueing.steering import ReservedRoom, intrudes
from trimtab.scoring.resources import Bools, Floats, Ints
from trimtab.scoring.state import MAX_COUNTED
from trimtab.simcore.kube.objects import Pod


class Reserved:
    def __init__(self, node_count: int = 0) -> None:
        self.any = False
        # The last row stands for every node that no plan knows.
        self._room = ReservedRoom(
            np.full(node_count + 1, np.inf), np.full((node_count + 1, MAX_COUNTED), np.inf)
        )

    def add(self, node_rows: Ints, columns: Ints, room: ReservedRoom) -> None:
        count = len(node_rows)
        self._room.from_s[node_rows] = room.from_s[:count]
        self._room.spare[np.ix_(node_rows, columns)] = room.spare[:count, : len(columns)]
        self.any |= bool(np.isfinite(room.from_s[:count]).any())

    def taken_by(self, pod: Pod, requests: Floats, node_rows: Ints, now_s: float) -> Bools:
        rows = np.minimum(node_rows, len(self._room.from_s) - 1)
        return intrudes(self._room, rows, requests, now_s + (pod.spec.active_deadline_seconds or math.inf))
