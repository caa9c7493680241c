"""Which nodes are idle, and where guests have to leave. Only the owners' own CPU is judged.

The node's total less its guests would not do: their series begin and end at other times than the node's,
and each such gap would look like an owner who has come back.
"""

import numpy as np

from trimtab.scoring.jit import Record, record
from trimtab.scoring.observation import Reading
from trimtab.scoring.policy.harvest import Harvest
from trimtab.scoring.resources import CPU, Bools, Floats, Ints
from trimtab.scoring.state import BOUND, ClusterState

_SEEN = record(
    owner_cores="f8",  # in the newest reading; NaN if that lacks the node or one of its owners
    busy="?",  # by the last reading that could tell
    read_s="f8",  # when that was taken
    idle_since_s="f8",  # infinite unless it was idle then
)
_UNSEEN = np.array([(np.nan, False, -np.inf, np.inf)], _SEEN)


class Idleness:
    """Follows the readings from `now_s` on. Nodes are rows of the state."""

    def __init__(self, policy: Harvest, now_s: float) -> None:
        self.policy, self._watched_since_s = policy, now_s
        self._seen = _UNSEEN[:0]

    def observe(self, state: ClusterState, settings: Record, reading: Reading, guests: Ints) -> None:
        """Call it straight after `observation.observe`. `guests` are rows of pods."""
        seen, (cores, complete) = self._of(state), _owner_cores(state, reading, guests)
        seen[state.nodes["has_reading"][:, CPU] == 0] = _UNSEEN  # the row may go to another node
        busy = cores > self.policy.idle_cpu_share * state.nodes["capacity"][:, CPU]
        known = complete | busy  # some of the owners are enough to show that
        unbroken = reading.time_s - seen["read_s"] <= settings.max_age_s
        since_s = np.where(unbroken, np.minimum(seen["idle_since_s"], reading.time_s), reading.time_s)
        np.copyto(seen["idle_since_s"], np.where(busy, np.inf, since_s), where=known)
        np.copyto(seen["busy"], busy, where=known)
        seen["read_s"][known] = reading.time_s
        seen["owner_cores"] = np.where(complete, cores, np.nan)

    def owner_cores(self, state: ClusterState) -> Floats:
        return np.asarray(self._of(state)["owner_cores"])

    def open_nodes(self, state: ClusterState, settings: Record, now_s: float) -> Bools:
        """Where a guest may start. Load that belongs to no pod keeps guests out, but drives none away."""
        seen, nodes = self._of(state), state.nodes
        fresh = now_s - seen["read_s"] <= settings.max_age_s
        rested = seen["read_s"] - seen["idle_since_s"] >= self.policy.idle_seconds
        cores = seen["owner_cores"] + nodes["background"][:, CPU]
        return np.asarray(fresh & rested & (cores <= self.policy.idle_cpu_share * nodes["capacity"][:, CPU]))

    def reclaimed_nodes(self, state: ClusterState, settings: Record, now_s: float) -> Bools:
        """Where guests must stop: the owners are back, or nobody can tell any longer that they are not."""
        seen = self._of(state)
        stale = now_s - np.maximum(seen["read_s"], self._watched_since_s) > settings.max_age_s
        return np.asarray(seen["busy"] | stale)

    def is_busy(self, node: int) -> bool:
        return bool(self._seen["busy"][node])

    def _of(self, state: ClusterState) -> Record:
        if (added := len(state.nodes) - len(self._seen)) > 0:
            self._seen = np.concatenate([self._seen, _UNSEEN.repeat(added)])
        return self._seen


def _owner_cores(state: ClusterState, reading: Reading, guests: Ints) -> tuple[Floats, Bools]:
    """By node: what the owners in the reading use, and whether it has the node and all of them."""
    pods = state.pods[: state.totals["pod_count"][0]]
    used, read = np.full(len(pods), np.nan), reading.pod_usage[: len(pods), CPU]
    used[: len(read)] = read
    owners = pods["status"] == BOUND
    owners[guests] = False
    nodes, used, complete = pods["node"][owners], used[owners], state.nodes["covered"][:, CPU] > 0
    complete[nodes[np.isnan(used)]] = False
    return np.bincount(nodes, np.fmax(used, 0), len(complete)).astype(np.float64), complete
