"""The plan of future capacity. Disciplines need only `fits`, `earliest_s`, `reserve` and `release`."""

import numpy as np

from trimtab.scoring.kernels import heap
from trimtab.scoring.kernels.jit import Record, compact_kernel, hot_kernel, inner_kernel
from trimtab.scoring.queueing.model import BUDDY, NOBODY, Plan
from trimtab.scoring.queueing.plan import allocation, blocks, pod_sets, timeline
from trimtab.scoring.queueing.plan.pod_sets import ON_EMPTY_NODES, ONCE_ALL_HAS_ENDED


@hot_kernel
def advance(plan: Plan, now_s: float) -> None:
    """Move the plan to a later time."""
    if plan.pool[0].now_s == now_s:
        return
    plan.pool[0].now_s = now_s
    for row in range(len(plan.nodes)):
        if plan.steps[plan.nodes[row].first].end_s <= now_s:
            timeline.drop_past(plan.steps, plan.pool[0], plan.nodes[row])


@hot_kernel
def might_fit(pool: Record, job: Record) -> bool:
    """Whether all nodes together have a job's room now. This quick test turns most jobs away."""
    return timeline.covers(pool.room, job, job.pods, pool.columns)


@hot_kernel
def fits(plan: Plan, job: Record) -> bool:
    """Whether all of a job's pods can start now, and keep their room for as long as it is expected to run."""
    pool, count = plan.pool[0], 0
    if not might_fit(pool, job):
        return False
    if job.next_set:
        return pod_sets.pack(plan, job, pool.now_s, False)
    for row in range(len(plan.nodes)):
        if plan.eligible[job.mask, row]:
            count += timeline.pods_fitting(plan.steps, plan.nodes[row], job, pool.now_s, pool.columns)
            if count >= job.pods:
                return not blocks.is_required(pool, job) or (
                    blocks.earliest_s(plan, job, pool.now_s, pool.now_s) == pool.now_s
                )
    return False


@hot_kernel
def fits_some_day(plan: Plan, job: Record) -> bool:
    """Whether a job fits once all that has an end has ended."""
    return _ever_holds(plan, job, job.pods, False)


@hot_kernel
def runs_some_day(plan: Plan, job: Record, if_empty: bool) -> bool:
    """Whether the job can ever start, or a sweep one task. With `if_empty`, running pods are ignored."""
    return _ever_holds(plan, job, 1 if job.is_sweep else job.pods, if_empty)


@hot_kernel
def _ever_holds(plan: Plan, job: Record, pods: int, if_empty: bool) -> bool:
    if job.next_set:
        return pod_sets.pack(plan, job, ON_EMPTY_NODES if if_empty else ONCE_ALL_HAS_ENDED, False)
    count = 0
    for row in range(len(plan.nodes)):
        if plan.eligible[job.mask, row]:
            node = plan.nodes[row]
            free = node.allocatable if if_empty else node.lasting
            count += timeline.pods_in(free, job, pods, plan.pool[0].columns)
            if count >= pods:
                return True
    return False


@hot_kernel
def earliest_s(plan: Plan, job: Record) -> float:
    """Return the first time at which a job fits. It is infinite if pods with no end are in the way."""
    if job.next_set:
        return pod_sets.earliest_s(plan, job)
    if job.pods == 1:
        return earliest_for_pod_s(plan, job)
    if not fits_some_day(plan, job):
        return np.inf
    start_s = _earliest_for_gang_s(plan, job)
    return blocks.earliest_s(plan, job, start_s, np.inf) if blocks.is_required(plan.pool[0], job) else start_s


@hot_kernel
def might_start_sooner(plan: Plan, job: Record) -> bool:
    """Whether a reservation might move up. This quick test needs no release, and turns most jobs away."""
    pods = job.pods if len(plan.nodes) == 1 else 1
    for row in range(len(plan.nodes)):
        node = plan.nodes[row]
        if plan.eligible[job.mask, row] and timeline.has_room_before(
            plan.steps, plan.pool[0], node, job, pods
        ):
            return True
    return False


@hot_kernel
def earliest_for_pod_s(plan: Plan, job: Record) -> float:
    pool, best_s = plan.pool[0], np.inf
    for row in range(len(plan.nodes)):
        if plan.eligible[job.mask, row] and best_s > pool.now_s:
            node = plan.nodes[row]
            start_s = timeline.first_fit_s(plan.steps, node, job, 1, pool.now_s, best_s, pool.columns)
            best_s = min(best_s, start_s)
    return best_s


@hot_kernel
def reserve(plan: Plan, job: Record, start_s: float) -> None:
    """Give a job nodes from a time at which it fits."""
    if job.next_set:
        pod_sets.pack(plan, job, start_s, True)
    elif plan.pool[0].scheme == BUDDY:
        _choose_block(plan, job, start_s)
    elif len(plan.nodes) > 1:
        allocation.choose_nodes(plan, job, start_s)
    else:
        for pod in range(job.first_pod, job.first_pod + job.pods):
            plan.pod_nodes[pod] = 0
    occupy(plan, job, start_s)


@compact_kernel
def _choose_block(plan: Plan, job: Record, start_s: float) -> None:
    blocks.count_room(plan, job, start_s)
    blocks.choose_nodes(plan, job, start_s)


@hot_kernel
def occupy(plan: Plan, job: Record, start_s: float) -> None:
    """Put a job on the nodes that it already has, whether or not there is room."""
    job.start_s, job.end_s = start_s, start_s + job.estimate_s
    hold(plan, job, job.start_s, job.end_s, 1)
    if job.next_set:
        _hold_later_sets(plan, job, 1)


@hot_kernel
def release(plan: Plan, job: Record) -> None:
    """Give back the room that a job has reserved."""
    hold(plan, job, job.start_s, job.end_s, -1)
    if job.next_set:
        _hold_later_sets(plan, job, -1)


@compact_kernel
def _hold_later_sets(plan: Plan, job: Record, sign: int) -> None:
    pod_set = job
    while pod_set.next_set:
        pod_set = plan.sets[pod_set.next_set]
        pod_set.start_s, pod_set.end_s = job.start_s, job.end_s
        hold(plan, pod_set, job.start_s, job.end_s, sign)


@hot_kernel
def hold(plan: Plan, pod_set: Record, from_s: float, until_s: float, sign: int) -> None:
    """Take the room of one pod set for an interval or, with a negative sign, give it back."""
    hold_pods(plan, pod_set, pod_set.first_pod, pod_set.first_pod + pod_set.pods, from_s, until_s, sign)


@hot_kernel
def hold_pods(
    plan: Plan, pod_set: Record, pod: int, end: int, from_s: float, until_s: float, sign: int
) -> None:
    while pod < end and until_s > plan.pool[0].now_s:
        pods, row = _pods_alongside(plan, pod, end), plan.pod_nodes[pod]
        if row != NOBODY:
            timeline.take(plan.steps, plan.pool[0], plan.nodes[row], pod_set, sign * pods, from_s, until_s)
        pod += pods


@inner_kernel
def fits_own_nodes(plan: Plan, job: Record, start_s: float) -> bool:
    """Whether the nodes that the job's pods already have can take them all from `start_s`."""
    if job.next_set:
        return pod_sets.fits_own_nodes(plan, job, start_s)
    pod, end = job.first_pod, job.first_pod + job.pods
    while pod < end:
        pods, row = _pods_alongside(plan, pod, end), plan.pod_nodes[pod]
        fitting = timeline.pods_fitting(plan.steps, plan.nodes[row], job, start_s, plan.pool[0].columns)
        if fitting < pods or not plan.eligible[job.mask, row]:
            return False
        pod += pods
    return True


@inner_kernel
def room_at(plan: Plan, column: int, time_s: float) -> float:
    """Return what all nodes together have free of one column at some time."""
    room = 0.0
    for row in range(len(plan.nodes)):
        step = plan.steps[plan.nodes[row].first]
        while step.end_s <= time_s:
            step = plan.steps[step.next]
        room += max(0.0, step.free[column])
    return room


@hot_kernel
def _pods_alongside(plan: Plan, pod: int, end: int) -> int:
    """Count the pods from this one on that share its node. A set's pods on one node are listed together."""
    last = pod + 1
    while last < end and plan.pod_nodes[last] == plan.pod_nodes[pod]:
        last += 1
    return last - pod


@compact_kernel
def _earliest_for_gang_s(plan: Plan, job: Record) -> float:
    """Return the earliest time at which all of a gang's pods fit.

    It steps through the times at which some node can take another pod. Between those a node's count can only
    fall, so counts are checked again when they add up.
    """
    start_s, total = float(plan.pool[0].now_s), 0
    for row in range(len(plan.nodes)):
        plan.nodes[row].count = 0
        if plan.eligible[job.mask, row] and total < job.pods:
            total += _recount(plan, job, row, start_s)
    while total < job.pods:
        start_s = heap.first_key(plan.turns)
        total += _recount(plan, job, heap.pop(plan.turns), start_s)
        if total >= job.pods:
            for row in range(len(plan.nodes)):
                if plan.nodes[row].count:
                    total += _recount(plan, job, row, start_s)
    heap.clear(plan.turns)
    return start_s


@hot_kernel
def _recount(plan: Plan, job: Record, row: int, start_s: float) -> int:
    """Count the node's pods from `start_s`, note when it can take one more, and return the change."""
    node, columns = plan.nodes[row], plan.pool[0].columns
    before, node.count = node.count, timeline.pods_fitting(plan.steps, node, job, start_s, columns)
    more_s = timeline.first_fit_s(plan.steps, node, job, node.count + 1, start_s, np.inf, columns)
    heap.put(plan.turns, row, more_s, row)
    return int(node.count - before)
