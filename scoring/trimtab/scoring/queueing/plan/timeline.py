"""One node's free room over future time, as a linked list of steps. Intervals are half open."""

import numpy as np

from trimtab.scoring.cluster.fit import exceeds
from trimtab.scoring.kernels.jit import Record, Records, compact_kernel, hot_kernel, inner_kernel
from trimtab.scoring.queueing.model import NOBODY, SHARE_STEPS
from trimtab.scoring.resources import Floats


@hot_kernel
def covers(free: Floats, job: Record, pods: int, columns: int) -> bool:
    for column in range(columns):  # noqa: SIM110 - numba compiles no generators
        if exceeds(pods * job.request[column], free[column]):
            return False
    return True


@hot_kernel
def pods_in(free: Floats, job: Record, wanted: int, columns: int) -> int:
    """Return how many of the job's pods fit in one node's `free` room, up to `wanted`."""
    if 0 < job.per_node < wanted:
        wanted = job.per_node
    for column in range(columns):
        request = job.request[column]
        if exceeds(wanted * request, free[column]):
            if request > free[column]:
                return 0
            wanted = int(free[column] / request)
    return wanted


@hot_kernel
def pods_fitting(steps: Records, node: Record, job: Record, start_s: float, columns: int) -> int:
    """Return how many of a job's pods have room on a node from `start_s`, for its whole expected run."""
    step, count, end_s = steps[node.first], job.pods, start_s + job.estimate_s
    while True:
        if step.end_s > start_s:
            count = pods_in(step.free, job, count, columns)
            if count == 0 or step.end_s >= end_s:
                return int(count)
        step = steps[step.next]


@hot_kernel
def first_fit_s(
    steps: Records, node: Record, job: Record, pods: int, from_s: float, before_s: float, columns: int
) -> float:
    """Return when so many of a job's pods first have room on a node. Infinite if not before `before_s`."""
    step, start_s = steps[node.first], from_s
    if 0 < job.per_node < pods:
        return np.inf
    while True:
        if step.end_s > start_s:
            if not covers(step.free, job, pods, columns):
                start_s = step.end_s
                if start_s >= before_s:
                    return np.inf
            elif step.end_s >= start_s + job.estimate_s:
                return start_s
        step = steps[step.next]


@hot_kernel
def has_room_before(steps: Records, pool: Record, node: Record, job: Record, pods: int) -> bool:
    """Whether these pods have room from some time before the job's start, for its run or until that start."""
    step, from_s = steps[node.first], pool.now_s
    while from_s < job.start_s:
        if not covers(step.free, job, pods, pool.columns):
            from_s = max(from_s, step.end_s)
        elif step.end_s >= min(from_s + job.estimate_s, job.start_s):
            return True
        step = steps[step.next]
    return False


@compact_kernel
def least_free(steps: Records, node: Record, column: int, from_s: float, until_s: float) -> float:
    """Return the least that a node has free of one column during an interval."""
    step, least = steps[node.first], np.inf
    while True:
        if step.end_s > from_s:
            least = min(least, step.free[column])
            if step.end_s >= until_s:
                return least
        step = steps[step.next]


@inner_kernel
def is_vacant(steps: Records, node: Record, columns: int) -> bool:
    """Whether nothing runs on a node but pods with no end."""
    column = 0
    while column < columns and steps[node.first].free[column] == node.lasting[column]:
        column += 1
    return column == columns


@hot_kernel
def take(
    steps: Records, pool: Record, node: Record, job: Record, pods: int, from_s: float, until_s: float
) -> None:
    """Take the room of so many pods for an interval that ends after now. A negative count gives it back."""
    before = step = steps[node.first]
    at_once = from_s <= pool.now_s
    if at_once:
        _count_room(pool, node, step, -1.0)
    else:
        while before.end_s < from_s:
            before = steps[before.next]
        _split(steps, pool, before, from_s)
        step = steps[before.next]
    while step.end_s < until_s:
        _subtract(step.free, job, pods, pool.columns)
        step = steps[step.next]
    _split(steps, pool, step, until_s)
    _subtract(step.free, job, pods, pool.columns)
    if until_s == np.inf:
        _subtract(node.lasting, job, pods, pool.columns)
    else:
        _merge(steps, pool, step)
    if at_once:
        _count_room(pool, node, steps[node.first], 1.0)
    else:
        _merge(steps, pool, before)


@inner_kernel
def drop_past(steps: Records, pool: Record, node: Record) -> None:
    _count_room(pool, node, steps[node.first], -1.0)
    while steps[node.first].end_s <= pool.now_s:
        past = steps[node.first]
        following = past.next
        past.next, pool.first_unused = pool.first_unused, node.first
        node.first = following
    _count_room(pool, node, steps[node.first], 1.0)


@hot_kernel
def _subtract(free: Floats, job: Record, pods: int, columns: int) -> None:
    for column in range(columns):
        free[column] -= pods * job.request[column]
        if job.request[column] < 0:
            break  # never so, but a second exit stops this short loop from being vectorised at a loss


@hot_kernel
def _count_room(pool: Record, node: Record, step: Record, sign: float) -> None:
    node.spare = node.reluctance
    for column in range(pool.columns):
        if step.free[column] > 0:
            pool.room[column] += sign * step.free[column]
            if column < pool.resources and sign > 0:
                node.spare += (
                    np.floor(step.free[column] * SHARE_STEPS / node.allocatable[column]) / SHARE_STEPS
                )


@hot_kernel
def _split(steps: Records, pool: Record, step: Record, at_s: float) -> None:
    if step.end_s == at_s:
        return
    row = pool.first_unused
    if row == NOBODY:
        row = pool.steps
        pool.steps += 1
    else:
        pool.first_unused = steps[row].next
    steps[row].end_s, steps[row].next = step.end_s, step.next
    for column in range(pool.columns):  # copying a whole record compiles to an instruction for each byte
        steps[row].free[column] = step.free[column]
        if step.free[column] == np.inf:
            break  # never so; see `_subtract`
    step.end_s, step.next = at_s, row


@hot_kernel
def _merge(steps: Records, pool: Record, step: Record) -> None:
    """Join a step with the next if they no longer differ."""
    row = step.next
    for column in range(pool.columns):
        if step.free[column] != steps[row].free[column]:
            return
    step.end_s, step.next = steps[row].end_s, steps[row].next
    steps[row].next, pool.first_unused = pool.first_unused, row
