"""Give overlapping intervals places on a vertical axis, as a Gantt chart of a shared node needs."""

import heapq
from typing import TypeAlias

import numpy as np

from trimtab.scoring.resources import Floats

Slice: TypeAlias = tuple[int, int]
_STEPS = 2**30  # to a height of 1: whole numbers, so that freed slices join exactly


def stack(starts: Floats, ends: Floats, heights: Floats) -> list[list[tuple[float, float]]]:
    """For each interval its slices, lowest first. It is sliced only if no gap below 1 holds it whole.

    >>> stack(np.array([0, 0, 0, 1]), np.array([1, 2, 1, 2]), np.array([0.25, 0.25, 0.5, 0.75]))
    [[(0.5, 0.75)], [(0.75, 1.0)], [(0.0, 0.5)], [(0.0, 0.75)]]
    """
    free: list[Slice] = [(0, _STEPS * (len(starts) + 1))]
    taken: list[list[Slice]] = [[] for _ in starts]
    running: list[tuple[float, int]] = []
    for row in np.lexsort((-heights, starts)).tolist():
        while running and running[0][0] <= starts[row]:
            free += taken[heapq.heappop(running)[1]]
        free = _joined(free)
        taken[row] = _take(free, max(1, int(min(heights[row], 1) * _STEPS)))
        heapq.heappush(running, (ends[row], row))
    return [[(low / _STEPS, high / _STEPS) for low, high in slices] for slices in taken]


def _joined(slices: list[Slice]) -> list[Slice]:
    joined: list[Slice] = []
    for low, high in sorted(slices):
        if joined and joined[-1][1] == low:
            joined[-1] = (joined[-1][0], high)
        elif low < high:
            joined.append((low, high))
    return joined


def _take(free: list[Slice], height: int) -> list[Slice]:
    whole = (place for place, (low, high) in enumerate(free) if min(high, _STEPS) - low >= height)
    place, slices = next(whole, 0), []
    while height:
        low, high = free[place]
        top = min(high, low + height)
        slices.append((low, top))
        free[place], height, place = (top, high), height - (top - low), place + 1
    return slices
