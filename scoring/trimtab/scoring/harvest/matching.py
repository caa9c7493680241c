"""Which waiting Jobs start on which idle nodes. Idleness cannot be promised, so nothing is reserved."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trimtab.scoring.harvest.idleness import Idleness
from trimtab.scoring.ledger import ROUNDING
from trimtab.scoring.placement import task_vectors
from trimtab.scoring.placement.match import BASE_SPREAD
from trimtab.scoring.resources import CPU, HOUR_S, WEEK_HOURS, Bools, Floats, Ints
from trimtab.scoring.state import ClusterState

_FADING = 0.9 ** np.arange(WEEK_HOURS)  # what is left, by hour, of the gap between reading and forecast


class Hosts(NamedTuple):
    """The open nodes that no other Job of the queue waits for."""

    rows: Ints
    requested: Floats  # [host, column] by all pods that are there or on their way, idle or not
    eligible: Bools  # [mask, host]


class Guests(NamedTuple):
    """The waiting Jobs, by priority and then by arrival."""

    pods: Ints  # they start together
    per_node: Ints  # the most of them that may share a node
    requests: Floats  # [job, column] of each pod
    mask: Ints
    run_s: Floats  # expected


def match(
    state: ClusterState, idleness: Idleness, hosts: Hosts, waiting: Guests, running: Ints, now_s: float
) -> Iterator[tuple[int, Ints]]:
    """Each Job that starts, with a node's row for each pod. `running` are the rows of guests' pods."""
    columns = hosts.requested.shape[1]
    room = state.nodes["allocatable"][hosts.rows, :columns] * (1 + ROUNDING) - hosts.requested
    hopeful, risk = _that_might_fit(np.arange(len(waiting.pods)), waiting, room), None
    while len(hopeful):
        job, hopeful = int(hopeful[0]), hopeful[1:]
        requests, pods = waiting.requests[job], waiting.pods[job]
        slots = np.min(room[:, requests > 0] // requests[requests > 0], axis=1, initial=waiting.per_node[job])
        slots = np.maximum(slots, 0).astype(np.int64) * hosts.eligible[waiting.mask[job]]
        if slots.sum() < pods:
            hopeful = hopeful[~_alike(waiting, hopeful, job)]
            continue
        cost = idleness.owner_cores(state)[hosts.rows] / state.nodes["capacity"][hosts.rows, CPU]
        if idleness.policy.forecast:
            risk = _chance_of_return(state, idleness, hosts.rows, running) if risk is None else risk
            cost = risk @ _hours_covered(now_s - state.totals["hour"][0] * HOUR_S, waiting.run_s[job])
        best = np.argsort(cost, kind="stable")
        chosen = best[np.searchsorted(slots[best].cumsum(), np.arange(pods), side="right")]
        np.subtract.at(room, chosen, requests)
        yield job, hosts.rows[chosen]
        hopeful = _that_might_fit(hopeful, waiting, room)


def _that_might_fit(jobs: Ints, waiting: Guests, room: Floats) -> Ints:
    return np.asarray(jobs[(waiting.requests[jobs] <= room.max(axis=0, initial=0)).all(axis=1)])


def _alike(waiting: Guests, jobs: Ints, refused: int) -> Bools:
    """Those that need all that a refused Job needs, so that a backlog costs one try for each shape."""
    larger = (waiting.requests[jobs] >= waiting.requests[refused]).all(axis=1)
    larger &= waiting.pods[jobs] >= waiting.pods[refused]
    tighter = waiting.per_node[jobs] <= waiting.per_node[refused]
    return np.asarray(larger & tighter & (waiting.mask[jobs] == waiting.mask[refused]))


def _chance_of_return(state: ClusterState, idleness: Idleness, rows: Ints, running: Ints) -> Floats:
    """[host, hour] that the owners' CPU is above the idle share, by the sum of their TaskVectors."""
    vectors, places = state.node_vectors[rows], {row: place for place, row in enumerate(rows.tolist())}
    for row in running[np.isin(state.pods["node"][running], rows)].tolist():
        pod = state.pods[row]
        profile = state.workloads[pod.workload], state.task_vectors[pod.workload]
        task_vectors.add_demand(vectors[places[pod.node]], pod, *profile, -1.0)
    cores, mean = state.nodes["capacity"][rows, CPU, None], vectors["mean"][:, CPU]
    surprise = idleness.owner_cores(state)[rows, None] - mean[:, :1]
    over = np.maximum(0, mean + surprise * _FADING) / cores - idleness.policy.idle_cpu_share
    variance = np.maximum(0, vectors["variance"][:, CPU]) / cores**2 + BASE_SPREAD**2
    return np.asarray(0.5 + 0.5 * over / np.sqrt(over**2 + variance))  # the heavy tails of placement's risk


def _hours_covered(into_hour_s: float, run_s: float) -> Floats:
    """How much of each coming hour a run takes up."""
    edges_s = np.arange(WEEK_HOURS + 1) * HOUR_S
    return np.asarray(np.diff(np.clip(edges_s, into_hour_s, into_hour_s + run_s)) / HOUR_S)
