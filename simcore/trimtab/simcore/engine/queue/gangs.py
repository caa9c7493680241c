"""Lay the queued pods of a trace out as the planner's jobs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.scoring.errors import InputError
from trimtab.scoring.forecast.run_times import SOURCES, new_histories, no_histories
from trimtab.scoring.heap import new_heap
from trimtab.scoring.policy import Policy
from trimtab.scoring.policy.queue import QueuePolicy
from trimtab.scoring.queueing import topology
from trimtab.scoring.queueing.model import SHORTEST_S, new_queue, rules_of, shreds
from trimtab.scoring.resources import CPU, Bools, Floats, Ints
from trimtab.simcore.engine.arrivals import Arrivals
from trimtab.simcore.engine.building import eligibility
from trimtab.simcore.engine.queue.admission import DESK, ENTRY, Admission
from trimtab.simcore.engine.queue.precedence import build_graph
from trimtab.simcore.reshaping import needs_topology
from trimtab.simcore.traces.model import NONE, Trace


def is_queue_policy(policy: Policy) -> bool:
    """Whether it queues the batch pods of a trace that names no queue."""
    return policy.simulation.queue_batch_pods or policy.queue != QueuePolicy()


def queued_pods(trace: Trace, arrivals: Arrivals, policy: Policy) -> Bools:
    """Services are never held, and nor is a pod that was already running."""
    pods = trace.pods
    chosen = pods.is_batch & (pods.queue.codes != NONE)
    if not chosen.any() and (is_queue_policy(policy) or len(trace.predecessors)):
        chosen = pods.is_batch
    if len(trace.predecessors):
        follows = np.isin(pods.job.codes, trace.predecessors[:, 0])
        if (services := np.flatnonzero(follows & ~pods.is_batch)).size:
            raise InputError(f"{pods.names[services[0]]} is a service, which cannot run after another job")
        chosen = chosen | follows
    return np.asarray(chosen & ~arrivals.in_flight)


def build_admission(
    trace: Trace, arrivals: Arrivals, queued: Bools, policy: QueuePolicy, locality_gain: float = 0.0
) -> Admission:
    """A gang arrives with its last pod, and each of its pods is planned as large as the largest."""
    pods = trace.pods
    tasks, firsts = jobs_of(trace, arrivals, queued)
    rows = arrivals.order[tasks]
    leaders, sizes = rows[firsts], np.diff(firsts, append=len(rows))

    def largest(column: NDArray[Any]) -> NDArray[Any]:
        return column[rows] if len(firsts) == len(rows) else np.maximum.reduceat(column[rows], firsts)

    allocatable, requests = _amounts(trace, largest(pods.requests))
    eligible, masks = masks_of(trace, rows, firsts)
    is_sweep = pods.is_sweep[leaders] & queued[leaders] & shreds(policy)
    places = _places(trace, policy) if needs_topology(policy, locality_gain) else None
    queue = new_queue(policy, allocatable, eligible, sizes, requests, places, int(sizes[is_sweep].sum()))
    declared = pods.is_batch & (pods.estimate_s > 0)
    limit_s = largest(np.where(declared, np.maximum(pods.estimate_s, SHORTEST_S), np.inf))
    jobs, count = queue.jobs[: len(sizes)], np.count_nonzero(queued[leaders])
    jobs["mask"], jobs["priority"] = masks, largest(pods.priority)
    jobs["submit_s"] = largest(arrivals.submit_s)
    jobs["limit_s"], jobs["is_sweep"] = limit_s, is_sweep
    outside_s = np.where(pods.is_batch[leaders[count:]], policy.estimates.unknown_seconds, np.inf)
    jobs["estimate_s"][count:] = np.where(limit_s[count:] < np.inf, limit_s[count:], outside_s)

    entries, desk = np.zeros(len(queue.jobs), ENTRY), np.zeros(1, DESK)
    own = entries[: len(jobs)]
    own["duration_s"] = largest(arrivals.duration_s)
    own["start_s"] = own["planned_s"] = np.nan
    graph, own["vertex"] = build_graph(trace.predecessors, pods.job.codes[leaders], sizes, int(count))
    desk["in_bulk"], desk["locality_gain"] = len(trace.predecessors) > 0, locality_gain
    predicts = policy.estimates.source != "declared" or (limit_s[:count] == np.inf).any()
    desk["queued"], desk["promised_s"] = count, np.inf
    desk["source"], desk["unknown_s"] = (
        SOURCES.index(policy.estimates.source),
        policy.estimates.unknown_seconds,
    )
    desk["limit_once_running"] = policy.estimates.limit_once_running
    desk["learns"] = predicts or policy.discipline == "selective"
    kin = pods.user.codes[leaders], pods.workload.codes[leaders], limit_s, jobs["width"]
    histories, lineages = new_histories(*kin) if predicts else no_histories(limit_s)
    task_jobs = np.empty(len(tasks), np.int64)
    task_jobs[tasks] = np.repeat(np.arange(len(jobs)), sizes)
    rules = rules_of(policy, default_depth=len(jobs)).base
    ends, overdue, ready = (new_heap(len(entries)) for _ in range(3))
    by_pod = tasks, task_jobs, arrivals.duration_s[rows].astype(np.float64)
    return Admission(queue, rules, desk, entries, lineages, histories, ends, overdue, *by_pod, graph, ready)


def _places(trace: Trace, policy: QueuePolicy) -> Ints:
    nodes, keys = trace.nodes, policy.allocation.topology_keys
    for name, labels in zip(nodes.names, nodes.labels, strict=True):
        if missing := [key for key in keys if key not in labels]:
            raise InputError(
                f"node {name} lacks the label {missing[0]}; "
                "add it, or take it out of queue.allocation.topologyKeys"
            )
    return topology.places(nodes.names, nodes.labels, keys)


def jobs_of(trace: Trace, arrivals: Arrivals, queued: Bools) -> tuple[Ints, Ints]:
    """Tasks listed job by job, queued jobs first and in order of arrival; and where each job begins."""
    codes, inside = trace.pods.job.codes[arrivals.order], queued[arrivals.order]
    last = np.arange(len(codes))
    members = np.flatnonzero(inside & (codes != NONE))
    last_of_gang = np.zeros(len(trace.pods.job.values), np.int64)
    np.maximum.at(last_of_gang, codes[members], members)
    last[members] = last_of_gang[codes[members]]
    last[~inside] += len(codes)
    tasks = np.argsort(last, kind="stable")
    return tasks, np.flatnonzero(np.diff(last[tasks], prepend=-1))


def _amounts(trace: Trace, requests: Floats) -> tuple[Floats, Floats]:
    """Only the columns that can keep a pod off a node. The last may be the count of pods."""
    nodes = trace.nodes
    asked = np.asarray(requests.any(axis=0))
    asked[CPU] = True
    allocatable, requests = nodes.allocatable[:, asked], requests[:, asked]
    if ((nodes.max_pods + 1) * requests[:, CPU].min() > allocatable[:, CPU] + 1e-6).all():
        return allocatable, requests
    return np.c_[allocatable, nodes.max_pods], np.c_[requests, np.ones(len(requests))]


def masks_of(trace: Trace, rows: Ints, firsts: Ints) -> tuple[Bools, Ints]:
    """A gang whose pods have different selectors gets the nodes that meet them all."""
    eligible, selectors = eligibility(trace), trace.pods.selector.codes[rows] + 1
    masks, ends = selectors[firsts].astype(np.int64), np.r_[firsts[1:], len(rows)]
    mixed = np.flatnonzero(np.minimum.reduceat(selectors, firsts) != np.maximum.reduceat(selectors, firsts))
    masks[mixed] = len(eligible) + np.arange(len(mixed))
    common = [eligible[selectors[firsts[job] : ends[job]]].all(axis=0) for job in mixed]
    return np.vstack([eligible, *common]), masks
