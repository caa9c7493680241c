"""What happens to a job in a queue, from its submission to its end. Each step keeps the plan in line."""

import numpy as np

from trimtab.scoring.kernels.jit import Record, compact_kernel, hot_kernel, inner_kernel
from trimtab.scoring.queueing import orders, run_times
from trimtab.scoring.queueing.model import (
    FINISHED,
    IMPOSSIBLE,
    NOBODY,
    RESERVED,
    RUNNING,
    SELECTIVE_BUDDY,
    SHORTEST_S,
    STOPPING,
    WAITING,
    WITHDRAWN,
    Queue,
)
from trimtab.scoring.queueing.plan import capacity, reseating
from trimtab.scoring.resources import CPU


@hot_kernel
def submit(queue: Queue, rules: Record, row: int, now_s: float) -> None:
    """Put a job in line, unless it would not fit even on empty nodes, or declares too long a run."""
    job, line = queue.jobs[row], queue.line[0]
    job.estimate_s = planned_run_s(job.estimate_s, rules)
    job.status, line.changed = WAITING, True
    if rules.longest_s < job.limit_s < np.inf:
        job.status = IMPOSSIBLE
    elif job.is_preemptible:
        orders.insert(queue.jobs, queue.preemptible, line.preemptible, row, orders.BY_RANK)
        line.preemptible += 1
    elif capacity.runs_some_day(queue.plan, job, True):
        job.rank = orders.rank(job, rules, now_s)
        orders.insert(queue.jobs, queue.waiting, line.waiting, row, orders.BY_RANK)
        line.waiting += 1
        line.least_cores = min(line.least_cores, job.pods * job.request[CPU])
    else:
        job.status = IMPOSSIBLE


@hot_kernel
def planned_run_s(estimate_s: float, rules: Record) -> float:
    """Return the run time that the plan assumes for an estimate, which is NaN or infinite if unknown."""
    run_s = max(SHORTEST_S, estimate_s) if estimate_s < np.inf else float(rules.unknown_s)
    return min(run_s, float(rules.longest_s))


@hot_kernel
def revise(queue: Queue, job: Record, estimate_s: float, upward_s: float) -> None:
    """Give a waiting job a new estimate or upward rank."""
    line = queue.line[0]
    if estimate_s != job.estimate_s or upward_s != job.upward_s:
        job.estimate_s, job.upward_s = estimate_s, upward_s
        line.changed = line.room_freed = line.reranked = True
        line.disturbed |= job.status == RESERVED


@hot_kernel
def book(queue: Queue, row: int, start_s: float) -> None:
    """Reserve a start at which the job fits. A start now admits it, and an infinite one leaves it waiting."""
    if start_s < np.inf:
        capacity.reserve(queue.plan, queue.jobs[row], start_s)
        give_ticket(queue, row)


@hot_kernel
def give_ticket(queue: Queue, row: int) -> None:
    """Count a job that has just taken its room in the plan as reserved, or admit it if that is from now."""
    job, line = queue.jobs[row], queue.line[0]
    job.status, job.ticket = RESERVED, line.tickets
    line.reserved += 1
    line.tickets += 1
    admit_if_due(queue, row)


@compact_kernel
def book_earliest(queue: Queue, row: int) -> None:
    book(queue, row, capacity.earliest_s(queue.plan, queue.jobs[row]))


@compact_kernel
def reserve_first(queue: Queue) -> int:
    """Reserve for the first job that waiting can help, and return its row or NOBODY. Nothing is admitted.

    This shows the reservation of a discipline that makes it anew in each cycle.
    """
    for place in range(queue.line[0].waiting):
        job = queue.jobs[queue.waiting[place]]
        start_s = capacity.earliest_s(queue.plan, job) if job.status == WAITING else np.inf
        if start_s < np.inf:
            capacity.reserve(queue.plan, job, start_s)
            job.status = RESERVED
            queue.line[0].reserved += 1
            return int(queue.waiting[place])
    return NOBODY


@hot_kernel
def admit_if_due(queue: Queue, row: int) -> None:
    job, line = queue.jobs[row], queue.line[0]
    if job.status == RESERVED and job.start_s <= queue.plan.pool[0].now_s:
        job.status = RUNNING
        orders.insert(queue.jobs, queue.admitted, line.admitted, row, orders.BY_TICKET)
        line.admitted += 1
        line.reserved -= 1
        if queue.plan.pool[0].scheme == SELECTIVE_BUDDY and not job.next_set:
            reseating.reseat(queue, job)


@hot_kernel
def cancel(queue: Queue, job: Record) -> None:
    """Take a job's reservation away. It goes on waiting."""
    capacity.release(queue.plan, job)
    job.status = WAITING
    queue.line[0].reserved -= 1


@compact_kernel
def withdraw(queue: Queue, row: int) -> None:
    """Take a job out for good, at any time before it is admitted."""
    job = queue.jobs[row]
    if job.status == RESERVED:
        cancel(queue, job)
    if job.status < RESERVED:
        job.status = WITHDRAWN
        drop_gone(queue, queue.line[0].waiting)


@inner_kernel
def drop_gone(queue: Queue, count: int) -> None:
    """Take the jobs that no longer wait, at most `count`, out of `queue.waiting`. The rest are not read."""
    line, waiting, kept, place = queue.line[0], queue.waiting, 0, 0
    while place - kept < count and place < line.waiting:
        waiting[kept] = waiting[place]
        kept += queue.jobs[waiting[place]].status <= RESERVED
        place += 1
    for behind in range(line.waiting - place if count else 0):
        waiting[np.uint64(kept + behind)] = waiting[np.uint64(place + behind)]
    line.waiting -= place - kept


@inner_kernel
def reserved_places(queue: Queue) -> int:
    """Return how many places at the head of the line hold all the reservations. A backlog lies beyond."""
    line, found, place = queue.line[0], 0, 0
    while found < line.reserved and place < line.waiting:
        found += queue.jobs[queue.waiting[place]].status == RESERVED
        place += 1
    return place


@hot_kernel
def start(queue: Queue, rules: Record, row: int) -> None:
    """Count an admitted job as running. From here on, each of its pod sets ends by itself."""
    job = queue.jobs[row]
    if rules.limit_once_running and job.limit_s < np.inf:
        job.estimate_s = job.limit_s
    while row != NOBODY:
        pod_set = queue.jobs[row]
        pod_set.estimate_s, pod_set.limit_s = job.estimate_s, job.limit_s
        if job.start_s + job.estimate_s > pod_set.end_s:
            _prolong(queue, pod_set, job.start_s + job.estimate_s)
        _list_as_running(queue, row)
        row = pod_set.next_set or NOBODY


@compact_kernel
def adopt(queue: Queue, row: int) -> None:
    """Count a pod set that already runs, from its `start_s` to its `end_s`, whoever placed it."""
    pod_set, line = queue.jobs[row], queue.line[0]
    capacity.hold(queue.plan, pod_set, pod_set.start_s, pod_set.end_s, 1)
    _list_as_running(queue, row)
    line.changed = line.disturbed = True


@hot_kernel
def extend_overdue(queue: Queue) -> bool:
    """Give a later end to each pod set that has outlived its estimate, and return whether any had."""
    line, now_s, kept, extended = queue.line[0], queue.plan.pool[0].now_s, 0, False
    line.next_end_s = np.inf
    for place in range(line.running):
        job = queue.jobs[queue.running[place]]
        job.is_listed = job.status == RUNNING or job.status == STOPPING
        if job.is_listed:
            if job.end_s < now_s or (job.end_s == now_s and not job.is_ending):
                elapsed_s = now_s - job.start_s + (-SHORTEST_S if job.is_ending else SHORTEST_S)
                _prolong(
                    queue, job, job.start_s + run_times.corrected_s(job.estimate_s, job.limit_s, elapsed_s)
                )
                extended = True
            line.next_end_s = min(line.next_end_s, job.end_s if job.end_s > now_s else np.inf)
            queue.running[kept] = queue.running[place]
            kept += 1
    line.running = kept
    return extended


@compact_kernel
def stop(queue: Queue, row: int) -> None:
    """Ask the driver to stop a running job whole. The job keeps its room until its pods have gone."""
    line = queue.line[0]
    queue.stopped[line.stopped] = row
    line.stopped += 1
    while row != NOBODY:
        if queue.jobs[row].status == RUNNING:
            queue.jobs[row].status = STOPPING
        row = queue.jobs[row].next_set or NOBODY


@hot_kernel
def end_pods(queue: Queue, pod_set: Record, first_pod: int, count: int, is_last: bool, now_s: float) -> None:
    """Free the room of pods that have gone. `is_last` says that none of the set is left."""
    plan, line = queue.plan, queue.line[0]
    capacity.hold_pods(plan, pod_set, first_pod, first_pod + count, pod_set.start_s, pod_set.end_s, -1)
    for pod in range(first_pod, first_pod + count):
        plan.pod_nodes[pod] = NOBODY
    if is_last:
        pod_set.status = FINISHED
    line.changed, line.room_freed = True, line.room_freed or pod_set.end_s > now_s


@hot_kernel
def _list_as_running(queue: Queue, row: int) -> None:
    pod_set, line = queue.jobs[row], queue.line[0]
    if not pod_set.is_listed:
        queue.running[line.running] = row
        line.running += 1
    pod_set.status, pod_set.is_listed, pod_set.is_ending = RUNNING, True, False
    line.next_end_s = min(line.next_end_s, pod_set.end_s)


@inner_kernel
def _prolong(queue: Queue, pod_set: Record, end_s: float) -> None:
    if end_s > pod_set.end_s:
        capacity.hold(queue.plan, pod_set, pod_set.end_s, end_s, 1)
        pod_set.end_s = end_s
        queue.line[0].disturbed = True
