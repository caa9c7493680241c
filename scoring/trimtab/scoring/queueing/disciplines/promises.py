"""Reservations that last from cycle to cycle, as conservative and selective backfilling make them."""

import numpy as np

from trimtab.scoring.kernels.jit import compact_kernel, inner_kernel
from trimtab.scoring.queueing import lifecycle, orders
from trimtab.scoring.queueing.model import RESERVED, WAITING, Queue
from trimtab.scoring.queueing.plan import capacity


@inner_kernel
def honour(queue: Queue) -> None:
    """Admit the jobs whose time has come, after mending the plan if reserved room may have been taken."""
    line, admitted = queue.line[0], queue.line[0].admitted
    if line.disturbed:
        count = 0
        for place in range(lifecycle.reserved_places(queue)):
            row = queue.waiting[place]
            if queue.jobs[row].status == RESERVED:
                lifecycle.cancel(queue, queue.jobs[row])
                queue.candidates[count] = row
                count += 1
        reinstate(queue, count)
    for place in range(lifecycle.reserved_places(queue)):
        lifecycle.admit_if_due(queue, queue.waiting[place])
    lifecycle.drop_gone(queue, line.admitted - admitted)


@inner_kernel
def next_start_s(queue: Queue) -> float:
    """Return the time of the soonest reservation."""
    start_s = np.inf
    for place in range(lifecycle.reserved_places(queue)):
        if queue.jobs[queue.waiting[place]].status == RESERVED:
            start_s = min(start_s, queue.jobs[queue.waiting[place]].start_s)
    return start_s


@compact_kernel
def reinstate(queue: Queue, count: int) -> None:
    """Put the reservations of the first `count` candidates back, soonest first.

    One that no longer fits takes the next start there is, so a delay runs down the line and nobody
    loses their turn.
    """
    plan, rows = queue.plan, queue.candidates
    for place in range(count):
        orders.insert(queue.jobs, rows, place, rows[place], orders.BY_START)
    for place in range(count):
        job = queue.jobs[rows[place]]
        start_s = max(job.start_s, plan.pool[0].now_s)
        if capacity.fits_own_nodes(plan, job, start_s):
            capacity.occupy(plan, job, start_s)
            job.status = RESERVED
            queue.line[0].reserved += 1
        else:
            lifecycle.book_earliest(queue, rows[place])
    queue.line[0].disturbed = False


@inner_kernel
def compress(queue: Queue) -> None:
    """Move each reservation up, with all the others in place, so that none can move later."""
    plan = queue.plan
    for place in range(lifecycle.reserved_places(queue)):
        job = queue.jobs[queue.waiting[place]]
        if job.status == RESERVED and capacity.might_start_sooner(plan, job):
            capacity.release(plan, job)
            start_s = capacity.earliest_s(plan, job)
            if start_s < job.start_s:
                job.status = WAITING
                queue.line[0].reserved -= 1
                lifecycle.book(queue, queue.waiting[place], start_s)
            else:
                capacity.occupy(plan, job, job.start_s)


@inner_kernel
def displace_lower(queue: Queue, place: int) -> None:
    """Cancel the reservation of each waiting job whose priority is below that of the job at `place`."""
    priority = queue.jobs[queue.waiting[place]].priority
    for later in range(lifecycle.reserved_places(queue) - 1, place, -1):
        job = queue.jobs[queue.waiting[later]]
        if job.priority == priority:
            break
        if job.status == RESERVED:
            lifecycle.cancel(queue, job)
