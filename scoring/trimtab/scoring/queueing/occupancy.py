"""Reads who holds a pool's room, and until when, from the ledger into the rows of a snapshot."""

from typing import NamedTuple

import numpy as np

from trimtab.scoring.cluster import ledger
from trimtab.scoring.cluster.state import BOOKED, MAX_COUNTED, ClusterState
from trimtab.scoring.kernels.jit import Record, Records, inner_kernel, kernel
from trimtab.scoring.queueing.model import JOB, NOBODY
from trimtab.scoring.resources import Floats, Ints

# Starting, stopping and reporting take a moment. To call such a pod overdue would open a hole that is none.
WRAP_UP_S, MOMENT_S = 10.0, 0.5


class Occupancy(NamedTuple):
    allocatable: Floats  # [node, column]
    lasting: Floats  # [node, column] what is left by the pods that have no end
    running: Records  # JOB: a row for each other pod. `arrival` names its queued job, or is 0
    running_nodes: Ints
    awaited: Ints  # the rows that stand for admitted pods which are not yet bound


def occupancy_of(state: ClusterState, node_rows: Ints, unknown_s: float, now_s: float) -> Occupancy:
    """Copy what a cycle needs to know of these nodes."""
    places = np.full(len(state.nodes), NOBODY)
    places[node_rows] = np.arange(len(node_rows))
    pod_rows = np.flatnonzero(state.may_end[: state.totals["pod_count"][0]])
    pod_rows = pod_rows[: _keep_ending(state.pods, places, pod_rows)]
    keys = state.pods["term"]["job"][pod_rows]
    pod_rows, keys = pod_rows[np.argsort(keys, kind="stable")], np.sort(keys)
    allocatable = state.nodes["allocatable"][node_rows]
    lasting, running = allocatable - state.nodes["requested"][node_rows], np.zeros(len(pod_rows), JOB)
    _describe(running, lasting, state.pods, pod_rows, places, unknown_s, WRAP_UP_S, float(now_s))
    awaited = np.flatnonzero((state.pods["status"][pod_rows] == BOOKED) & (keys > 0))
    return Occupancy(allocatable, lasting.round(6), running, places[state.pods["node"][pod_rows]], awaited)


@kernel
def _keep_ending(pods: Records, places: Ints, pod_rows: Ints) -> int:
    """Move the pods that hold room on these nodes for a time to the front of `pod_rows`, and count them."""
    count = 0
    for row in pod_rows:
        pod = pods[row]
        is_endless = pod.term.estimate_s == np.inf and pod.term.gone_by_s == np.inf
        if ledger.is_charged(pod) and places[pod.node] != NOBODY and not is_endless:
            pod_rows[count] = row
            count += 1
    return count


@kernel
def _describe(
    running: Records,
    lasting: Floats,
    pods: Records,
    pod_rows: Ints,
    places: Ints,
    unknown_s: float,
    wrap_up_s: float,
    now_s: float,
) -> None:
    for row in range(len(pod_rows)):
        job, pod = running[row], pods[pod_rows[row]]
        job.pods, job.arrival, job.owner = 1, pod.term.job, pod.term.owner
        job.priority, job.is_preemptible = pod.term.priority, pod.term.is_preemptible
        if row and job.arrival and running[row - 1].arrival == job.arrival:
            running[row - 1].next_set = row
        for column in range(MAX_COUNTED):
            job.request[column] = pod.requests[column]
            lasting[places[pod.node], column] += pod.requests[column]
        _expect_end(job, pod.term, pod.since_s, unknown_s, wrap_up_s, now_s)


@inner_kernel
def _expect_end(
    job: Record, term: Record, since_s: float, unknown_s: float, wrap_up_s: float, now_s: float
) -> None:
    """Set a pod's times. An end that is left in the past makes the cycle treat the pod as overdue."""
    job.start_s = min(now_s, since_s if np.isnan(term.start_s) else term.start_s)
    job.estimate_s, job.limit_s = unknown_s if np.isnan(term.estimate_s) else term.estimate_s, term.limit_s
    job.end_s = job.start_s + job.estimate_s
    if term.gone_by_s < np.inf:
        is_stuck = term.gone_by_s + wrap_up_s <= now_s  # as on a node that does not answer
        job.end_s = now_s + unknown_s if is_stuck else max(term.gone_by_s, now_s + MOMENT_S)
    elif now_s < job.end_s + wrap_up_s:
        job.end_s = max(job.end_s, now_s + min(MOMENT_S, wrap_up_s))
