"""The disciplines, in one walk over the queue: who starts now, and who gets a reservation."""

import numpy as np

from trimtab.scoring.cluster.fit import exceeds
from trimtab.scoring.kernels.jit import Record, hot_kernel, inner_kernel
from trimtab.scoring.queueing import lifecycle, orders
from trimtab.scoring.queueing.disciplines import lookahead, promises, thresholds
from trimtab.scoring.queueing.model import (
    CONSERVATIVE,
    FCFS,
    LOOKAHEAD,
    RESERVED,
    WAITING,
    Queue,
)
from trimtab.scoring.queueing.plan import capacity
from trimtab.scoring.resources import CPU


@hot_kernel
def schedule(queue: Queue, rules: Record) -> None:
    """Add the jobs that start now to `queue.admitted`."""
    line = queue.line[0]
    admitted = line.admitted
    if rules.promises:
        if line.room_freed:
            promises.compress(queue)
        _promise_or_backfill(queue, rules)
    else:
        head = _start_in_order(queue)
        if rules.discipline != FCFS:
            _backfill(queue, rules, head)
    if line.admitted > admitted:
        lifecycle.drop_gone(queue, line.admitted - admitted)


@hot_kernel
def _start_in_order(queue: Queue) -> int:
    """Return the place of the first job that has to wait. One that waiting cannot help holds nobody up."""
    for place in range(queue.line[0].waiting):
        job = queue.jobs[queue.waiting[place]]
        if capacity.fits(queue.plan, job):
            lifecycle.book(queue, queue.waiting[place], queue.plan.pool[0].now_s)
        elif capacity.fits_some_day(queue.plan, job):
            return place
    return int(queue.line[0].waiting)


@hot_kernel
def _backfill(queue: Queue, rules: Record, head: int) -> None:
    """Start what fits around a reservation for the first job. It is made anew in each cycle."""
    plan, count = queue.plan, 0
    for place in range(head + 1, queue.line[0].waiting):
        row = queue.waiting[place]
        if capacity.might_fit(plan.pool[0], queue.jobs[row]):
            queue.candidates[count] = row
            count += 1
    if count == 0:
        return
    first = queue.jobs[queue.waiting[head]]
    capacity.reserve(plan, first, capacity.earliest_s(plan, first))
    if rules.shortest_first:
        count = _keep_fitting_by_estimate(queue, count)
    if rules.discipline == LOOKAHEAD:
        lookahead.put_best_first(queue, rules, count, first.start_s)
    is_senior = plan.pool[0].now_s - first.submit_s >= rules.seniority_s
    for place in range(count):
        job = queue.jobs[queue.candidates[place]]
        estimate_s = job.estimate_s
        if is_senior and job.limit_s < np.inf:
            job.estimate_s = job.limit_s  # or a stream of wrong predictions could hold it up for ever
        if capacity.fits(plan, job):
            lifecycle.book(queue, queue.candidates[place], plan.pool[0].now_s)
        else:
            job.estimate_s = estimate_s
    capacity.release(plan, first)


@hot_kernel
def _keep_fitting_by_estimate(queue: Queue, count: int) -> int:
    """Keep the candidates that fit now, shortest first, and count them. Room only shrinks in a cycle."""
    kept = 0
    for place in range(count):
        row = queue.candidates[place]
        if capacity.fits(queue.plan, queue.jobs[row]):
            orders.insert(queue.jobs, queue.candidates, kept, row, orders.BY_ESTIMATE)
            kept += 1
    return kept


@inner_kernel
def _promise_or_backfill(queue: Queue, rules: Record) -> None:
    """Reserve for each job past its threshold, or for all under `conservative`. Start others that fit."""
    plan, line, now_s = queue.plan, queue.line[0], queue.plan.pool[0].now_s
    ahead, displaced, least_cores = 0, False, np.inf
    for place in range(line.waiting):
        if ahead >= rules.depth and exceeds(line.least_cores, plan.pool[0].room[CPU]) and not rules.shreds:
            return  # however long the backlog, none of it fits
        row = queue.waiting[place]
        job = queue.jobs[row]
        least_cores = min(least_cores, job.pods * job.request[CPU])
        if job.status == WAITING and (ahead < rules.depth or capacity.might_fit(plan.pool[0], job)):
            deserves = ahead < rules.depth and (
                rules.discipline == CONSERVATIVE
                or orders.expansion_factor(job, now_s) > thresholds.threshold(queue.slowdowns, rules, job)
            )
            deserves = deserves and capacity.fits_some_day(plan, job)
            if deserves and not displaced:
                promises.displace_lower(queue, place)
                displaced = True
            if deserves and line.reserved < rules.depth:
                lifecycle.book_earliest(queue, row)
            elif capacity.fits(plan, job):
                lifecycle.book(queue, row, now_s)
        ahead += job.status == RESERVED
    line.least_cores = least_cores
