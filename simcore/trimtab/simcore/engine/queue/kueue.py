"""A baseline like Kueue with its defaults: quotas by count, borrowing, reclaim, and best-effort FIFO.

Each team is a ClusterQueue whose nominal quota is its guarantee, and all are one cohort. A job that gets
quota keeps it while its pods wait for nodes. Nothing is reserved, and no run time is used.
"""

from trimtab.scoring.kernels import heap
from trimtab.scoring.kernels.jit import Record, compact_kernel, hot_kernel
from trimtab.scoring.queueing import cycle, lifecycle
from trimtab.scoring.queueing.model import BORROWING, NO_TEAM, NOBODY, OWED, RECLAIMED, Queue
from trimtab.scoring.queueing.sharing import census, limits, stops, views
from trimtab.scoring.queueing.sharing.model import Sharing

HAS_QUOTA = OWED


@compact_kernel
def run(queue: Queue, rules: Record, sharing: Sharing, now_s: float) -> None:
    cycle.begin(queue, rules, sharing, now_s)
    if queue.line[0].changed:
        waiting = queue.waiting[: queue.line[0].waiting]
        for row in waiting:
            _count(queue, sharing, row, int(queue.jobs[row].standing == HAS_QUOTA))
        if not _give_quota(queue, rules, sharing, False):
            _give_quota(queue, rules, sharing, True)
        for row in waiting:
            if queue.jobs[row].standing == HAS_QUOTA and views.fits(queue.plan, queue.jobs[row]):
                views.reserve(queue.plan, queue.jobs[row], now_s)
                lifecycle.give_ticket(queue, row)
                queue.jobs[row].standing = BORROWING
        lifecycle.drop_gone(queue, queue.line[0].waiting)
    cycle.finish(queue, rules, sharing)


@compact_kernel
def _give_quota(queue: Queue, rules: Record, sharing: Sharing, lends: bool) -> bool:
    """Give quota to the jobs within their nominal quota, or to all. Return whether one awaits a reclaim."""
    columns, is_reclaiming = queue.plan.pool[0].columns, False
    for row in queue.waiting[: queue.line[0].waiting]:
        job, mark = queue.jobs[row], sharing.marks[row]
        team = sharing.teams[job.team]
        if job.standing == HAS_QUOTA or not limits.allows(team, mark, columns):
            continue
        _count(queue, sharing, row, 1)
        is_nominal = not census.is_over_guarantee(team, columns)
        if (is_nominal or lends) and _cohort_holds(sharing, columns):
            job.standing = HAS_QUOTA
            continue
        if is_nominal and rules.reclaims and not (lends or is_reclaiming):
            is_reclaiming = _reclaim(queue, rules, sharing)
            if is_reclaiming and _cohort_holds(sharing, columns):  # none of those that lost quota had started
                job.standing, is_reclaiming = HAS_QUOTA, False
                continue
        _count(queue, sharing, row, -1)
    return is_reclaiming


@compact_kernel
def _reclaim(queue: Queue, rules: Record, sharing: Sharing) -> bool:
    """Stop the newest jobs of teams that borrow until the counts fit, and return whether they will."""
    columns, count, spared = queue.plan.pool[0].columns, 0, 0
    for number in range(NO_TEAM, sharing.state[0].teams):
        row = sharing.teams[number].first_running
        while row != NOBODY:
            stops.offer(sharing, queue.jobs[row], row, -queue.jobs[row].start_s)
            row = sharing.marks[row].next
    for row in queue.waiting[: queue.line[0].waiting]:
        if queue.jobs[row].standing == HAS_QUOTA:  # it has not even started
            heap.put(sharing.order, row, -queue.plan.pool[0].now_s, -queue.jobs[row].arrival)
    while sharing.order[0].number and not _cohort_holds(sharing, columns):
        row = heap.pop(sharing.order)
        is_leaving = sharing.marks[row].is_leaving
        if is_leaving or census.is_over_guarantee(sharing.teams[queue.jobs[row].team], columns):
            _count(queue, sharing, row, -1)
            sharing.victims[count] = row
            count += 1
    heap.clear(sharing.order)
    is_enough = _cohort_holds(sharing, columns)
    for place in range(count - 1, -1, -1):  # as Kueue does, spare those that turn out not to be needed
        row = sharing.victims[place]
        _count(queue, sharing, row, 1)
        if is_enough and not _cohort_holds(sharing, columns):
            _count(queue, sharing, row, -1)
            sharing.victims[count - 1 - spared], spared = row, spared + 1
    for row in sharing.victims[count - spared : count]:
        if queue.jobs[row].standing == HAS_QUOTA:
            queue.jobs[row].standing = BORROWING
        else:
            _count(queue, sharing, row, 1)
            stops.stop(queue, rules, sharing, row, RECLAIMED)
    return is_enough


@hot_kernel
def _count(queue: Queue, sharing: Sharing, row: int, sign: int) -> None:
    for column in range(queue.plan.pool[0].columns):
        sharing.teams[queue.jobs[row].team].used[column] += sign * sharing.marks[row].size[column]


@compact_kernel
def _cohort_holds(sharing: Sharing, columns: int) -> bool:
    for column in range(columns):
        used = 0.0
        for number in range(NO_TEAM, sharing.state[0].teams):
            used += sharing.teams[number].used[column]
        if used > sharing.state[0].total[column]:
            return False
    return True
