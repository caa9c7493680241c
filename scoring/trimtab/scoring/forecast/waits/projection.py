"""Lay a snapshot out in the queue planner, as one big node, to see when each job would fit."""

from typing import NamedTuple

import numpy as np

from trimtab.scoring.forecast.run_times import corrected_s
from trimtab.scoring.forecast.waits.snapshot import Snapshot
from trimtab.scoring.jit import Record, Records, inlined_kernel, kernel, record
from trimtab.scoring.policy import Estimates, QueuePolicy
from trimtab.scoring.queueing import capacity
from trimtab.scoring.queueing.model import Plan, new_queue
from trimtab.scoring.resources import CPU, Ints

# Waits from now. The first ignores the queue, the second all but its head, and the third nothing.
PROJECTED = record(alone_s="f8", behind_head_s="f8", in_turn_s="f8", head_s="f8", backlog_s="f8")

UNKNOWN_RUN_S = Estimates().unknown_seconds
_DEPTH = 50  # reservations; the jobs behind them count only as work
_HELD_AFTER_S = 600.0
_UNITS = 2.0**30  # in the pool
_ENDING = record(width="f8", work="f8")
_ENDINGS = 128


class Sketch(NamedTuple):
    """Room for `project` to work in."""

    plan: Plan
    empty: Plan
    probe: Records  # one job, as the planner sees it
    endings: Records  # running jobs, grouped by the time that they have left


def new_sketch() -> Sketch:
    pods = np.ones(_DEPTH + _ENDINGS, np.int64)
    pool, anywhere = np.array([[_UNITS]]), np.ones((1, 1), np.bool_)
    used, empty = (new_queue(QueuePolicy(), pool, anywhere, pods, np.zeros((len(pods), 1))) for _ in range(2))
    return Sketch(used.plan, empty.plan, used.jobs[:1], np.zeros(_ENDINGS, _ENDING))


@inlined_kernel
def run_s(job: Record, learned: bool) -> float:
    seconds = job.learned_s if learned or job.limit_s == np.inf else job.limit_s
    return float(max(1.0, seconds)) if seconds < np.inf else UNKNOWN_RUN_S


@inlined_kernel
def left_s(job: Record, now_s: float, learned: bool) -> float:
    first_s, elapsed_s = run_s(job, learned), now_s - job.start_s
    return float(
        (first_s if elapsed_s < first_s else corrected_s(first_s, job.limit_s, elapsed_s)) - elapsed_s
    )


@kernel
def project(snapshot: Snapshot, places: Ints, learned: bool, sketch: Sketch, projected: Records) -> None:
    """Fill a row of `projected` for each of the ascending `places` in the line."""
    jobs, plan, probe = snapshot.jobs, sketch.plan, sketch.probe[0]
    work = _hold_running(snapshot, learned, sketch)
    _fit_all(snapshot, places, learned, sketch, projected, True)
    reserved, asked, head_s = 0, 0, 0.0
    for place in range(places[-1] + 1):
        job = jobs[snapshot.waiting[place]]
        if place == places[asked]:
            found = projected[asked]
            found.in_turn_s = _earliest_s(sketch, job, snapshot.cores, learned)
            found.head_s, found.backlog_s = head_s, work / snapshot.cores
            if reserved == _DEPTH and found.in_turn_s > 0:
                found.in_turn_s = max(found.in_turn_s, found.backlog_s)
            asked += 1
        work += job.width * run_s(job, learned)
        if reserved < _DEPTH and asked < len(places):
            wait_s = _earliest_s(sketch, job, snapshot.cores, learned)
            # A job that has room and still waits is held by a rule that the plan does not know.
            if wait_s > 0 or snapshot.now_s - job.submit_s < _HELD_AFTER_S:
                capacity.hold(plan, probe, wait_s, wait_s + probe.estimate_s, 1)
                reserved += 1
                if head_s == 0:
                    head_s = wait_s
                    if head_s > 0:
                        _fit_all(snapshot, places[asked:], learned, sketch, projected[asked:], False)


@kernel
def _fit_all(
    snapshot: Snapshot, places: Ints, learned: bool, sketch: Sketch, projected: Records, alone: bool
) -> None:
    for asked in range(len(places)):
        wait_s = _earliest_s(sketch, snapshot.jobs[snapshot.waiting[places[asked]]], snapshot.cores, learned)
        projected[asked].behind_head_s = wait_s
        if alone:
            projected[asked].alone_s = wait_s


@kernel
def _hold_running(snapshot: Snapshot, learned: bool, sketch: Sketch) -> float:
    """Start a plan at second 0, and return the running work. Ends that are close share one step."""
    plan, empty, probe, endings = sketch.plan, sketch.empty, sketch.probe[0], sketch.endings
    plan.pool[0], plan.nodes[0], plan.steps[0] = empty.pool[0], empty.nodes[0], empty.steps[0]
    capacity.advance(plan, 0.0)
    for row in snapshot.running:
        job = snapshot.jobs[row]
        seconds = max(1.0, left_s(job, snapshot.now_s, learned))
        # A float's top bits are its logarithm, here in quarters of a doubling.
        ending = endings[min(_ENDINGS - 1, (np.float64(seconds).view(np.int64) >> 50) - 4 * 1023)]
        ending.width += job.width
        ending.work += job.width * seconds
    work = 0.0
    for group in range(_ENDINGS - 1, -1, -1):
        ending = endings[group]
        if ending.width > 0:
            probe.request[CPU] = np.floor(ending.width / snapshot.cores * _UNITS)
            capacity.hold(plan, probe, 0.0, ending.work / ending.width, 1)
        work += ending.work
        ending.width = ending.work = 0.0
    return work


@kernel
def _earliest_s(sketch: Sketch, job: Record, cores: float, learned: bool) -> float:
    probe = sketch.probe[0]
    probe.request[CPU], probe.estimate_s = np.floor(min(1.0, job.width / cores) * _UNITS), run_s(job, learned)
    return capacity.earliest_s(sketch.plan, probe)
