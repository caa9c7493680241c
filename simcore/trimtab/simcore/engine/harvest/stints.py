"""What harvesting really gained and cost. It reads true demand, so no decision may use it."""

import numpy as np

from trimtab.scoring.jit import Record
from trimtab.scoring.policy.harvest import Harvest
from trimtab.scoring.resources import CPU, Bools, Ints
from trimtab.simcore.engine.world import World
from trimtab.simcore.run import Harvested


class Stints:
    def __init__(self, pods: Bools, world: World, policy: Harvest) -> None:
        self._pods, self._requests = pods, world.scheduler.requests
        self._pod_nodes, self._pod_cores = world.state.pods["node"], world.truth.runners["demand"][:, CPU]
        self._node_cores = world.truth.hosts["demand"][:, CPU]
        self._idle_cores = policy.idle_cpu_share * world.state.nodes["capacity"][:, CPU] + 1e-9
        self._stints: list[tuple[float, float, float, float]] = []
        self._spells: list[tuple[float, float]] = []
        self._disturbed: dict[int, float] = {}  # since when, by node

    def add(self, task: Record, now_s: float, finished: bool) -> None:
        work_s = task["duration_s"] if finished else np.nan
        self._stints.append((self._requests[task["shape"], CPU], task["start_s"], now_s, work_s))

    def watch_owners(self, guests: Ints, now_s: float) -> None:
        """Call it after each instant, with the rows of the guests' pods."""
        nodes = self._pod_nodes[guests]
        guest_cores = np.bincount(nodes, self._pod_cores[guests], len(self._node_cores))
        disturbed = set(nodes[(self._node_cores - guest_cores > self._idle_cores)[nodes]].tolist())
        if disturbed != self._disturbed.keys():
            self._spells += [(s, now_s) for node, s in self._disturbed.items() if node not in disturbed]
            self._disturbed = {node: self._disturbed.get(node, now_s) for node in disturbed}

    def outcome(self) -> Harvested:
        cores, start_s, end_s, work_s = np.reshape(self._stints, (-1, 4)).T
        return Harvested(self._pods, cores, start_s, end_s, work_s, np.reshape(self._spells, (-1, 2)))
