"""Describe waiting jobs to a model. A backtest and a live cluster both come through `fill`."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trimtab.scoring.forecast.waits import projection
from trimtab.scoring.forecast.waits.projection import DECLARED, LEARNED, PROJECTED, Sketch, left_s, run_s
from trimtab.scoring.forecast.waits.snapshot import RECENT_STARTS, Snapshot
from trimtab.scoring.jit import Record, Records, hot_kernel, inner_kernel, record, threaded_kernel
from trimtab.scoring.resources import HOUR_S, Floats, Ints

Features: TypeAlias = NDArray[np.float32]  # [row, feature]

_OWN = "age_s width limit_s learned_s work priority user queue hour weekday"
_PLAN = (
    "plan_s alone_s behind_head_s in_turn_s head_slack_s backlog_s "
    "learned_alone_s learned_behind_head_s learned_in_turn_s learned_head_s learned_backlog_s "
    "rehearsed_s rehearsed_late_s"
)
_RUNNING = "free spare spare_lately spare_of_late running user_running user_cores user_first_end_s user_last_end_s queue_cores"
_WAITING = (
    "ahead width_ahead oldest_s newest_s stalled smaller smaller_oldest_s smaller_newest_s smaller_work "
    "queue_ahead queue_oldest_s queue_work user_ahead user_oldest_s user_newest_s user_work "
    "twins_ahead twin_oldest_s user_drain_s user_pace_s "
    "stalled_limit stalled_width stalled_newest_s quickest_smaller"
)
_PEERS = ("any", "user", "twin", "similar", "larger", "queue")
_RECENT = " ".join(f"{peers}_last {peers}_mean {peers}_ago_s" for peers in _PEERS)
_HABITS = "short_wait user_room user_submitted_s user_ended_s user_ran_s overtaken_s window last_end_s"
NAMES = tuple(" ".join((_OWN, _PLAN, _RUNNING, _WAITING, _RECENT, _HABITS)).split())
ROW = record(**dict.fromkeys(NAMES, "f4"))

SCALE_S = 60.0  # waits are compared as log(1 + wait / SCALE_S)
ABSENT = -1.0
_ANY, _USER, _TWIN, _SIMILAR, _LARGER, _QUEUE = range(len(_PEERS))
_FADE = 0.8  # the weight of a start beside the next newer one
_FADED = 0.02
_TALLY = record(last="f8", ago_s="f8", total="f8", weights="f8", weight="f8")


class Scratch(NamedTuple):
    sketch: Sketch
    declared: Records  # PROJECTED
    learned: Records
    rehearsed_s: Floats  # [early or late, row]
    busy: Floats  # cores in use just after each of the last starts
    log_waits: Floats  # of the recent starts
    tallies: Records


def new_scratch(rows: int) -> Scratch:
    projected, tallies = np.zeros((2, rows), PROJECTED), np.zeros(len(_PEERS), _TALLY)
    return Scratch(projection.new_sketch(), projected[0], projected[1], np.zeros((2, rows)), np.zeros(64), np.zeros(RECENT_STARTS), tallies)


def describe(snapshot: Snapshot, places: Ints | None = None) -> Features:
    """A row for each waiting job, or for those at these ascending places in the line.

    A job that has waited a while is described as it stands now, so its forecast is of the wait that is left.
    """
    places = np.arange(len(snapshot.waiting)) if places is None else places
    places, *lists = (np.ascontiguousarray(rows, np.int64) for rows in (places, *snapshot[3:]))
    for rows, end in ((places, len(snapshot.waiting)), *((rows, len(snapshot.jobs)) for rows in lists)):
        if len(rows) and not 0 <= rows.min() <= rows.max() < end:  # kernels check no bounds
            raise ValueError("a row or a place is out of range")
    if (np.diff(places) <= 0).any():
        raise ValueError("places must ascend")
    described = np.zeros(len(places), ROW)
    if len(places):
        typed = Snapshot(float(snapshot.now_s), max(float(snapshot.cores), 1e-3), snapshot.jobs, *lists)
        fill(typed, places, new_scratch(len(places)), described)
    return as_matrix(described)


def as_matrix(described: Records) -> Features:
    matrix: Features = described.view(np.float32).reshape(-1, len(NAMES))
    return np.nan_to_num(matrix, copy=False, nan=ABSENT, posinf=1e30, neginf=-1e30)


def column(features: Features, name: str) -> Floats:
    return features[:, NAMES.index(name)].astype(np.float64)


@threaded_kernel
def fill(snapshot: Snapshot, places: Ints, scratch: Scratch, described: Records) -> None:
    projection.project(snapshot, places, DECLARED, scratch.sketch, scratch.declared)
    projection.project(snapshot, places, LEARNED, scratch.sketch, scratch.learned)
    projection.rehearse(snapshot, places, LEARNED, scratch.sketch, scratch.rehearsed_s[0])
    projection.rehearse(snapshot, places, 0.4, scratch.sketch, scratch.rehearsed_s[1])
    recent = snapshot.recent[max(0, len(snapshot.recent) - RECENT_STARTS) :]
    for index in range(len(recent)):
        job = snapshot.jobs[recent[index]]
        scratch.log_waits[index] = np.log(np.float32(1 + max(0.0, job.start_s - job.submit_s) / SCALE_S))
    lately, of_late = _peaks(snapshot, recent, scratch.busy)
    for index in range(len(places)):
        job, row = snapshot.jobs[snapshot.waiting[places[index]]], described[index]
        _own(job, snapshot.now_s, scratch.declared[index], scratch.learned[index], row)
        _running(snapshot, job, row)
        row.rehearsed_s, row.rehearsed_late_s = scratch.rehearsed_s[0, index], scratch.rehearsed_s[1, index]
        row.spare_lately, row.spare_of_late = lately - job.width, of_late - job.width
        _ahead(snapshot, job, places[index], row)
        _recent_waits(snapshot, job, recent, scratch, row)
        _habits(snapshot, job, recent, row)


@inner_kernel
def _peaks(snapshot: Snapshot, recent: Ints, busy: Floats) -> tuple[float, float]:
    """How many more cores were in use than now, at most, over the last few starts and the last many.

    Where nodes are down or set aside, that is the room that really exists.
    """
    count, started = min(len(busy), len(recent)), 0.0
    for back in range(count):
        busy[back] = -started
        started += snapshot.jobs[recent[-1 - back]].width
    for row in recent:
        job = snapshot.jobs[row]
        for back in range(count - 1, -1, -1):
            if not job.end_s > snapshot.jobs[recent[-1 - back]].start_s:
                break
            busy[back] += job.width
    lately = of_late = 0.0
    for back in range(count):
        of_late = max(of_late, busy[back])
        lately = of_late if back < 12 else lately
    return lately, of_late


@inner_kernel
def _own(job: Record, now_s: float, declared: Record, learned: Record, row: Record) -> None:
    row.age_s, row.width, row.priority = now_s - job.submit_s, job.width, job.priority
    row.limit_s, row.learned_s, row.work = run_s(job, DECLARED), run_s(job, LEARNED), job.width * run_s(job, DECLARED)
    row.user, row.queue = job.user, job.queue
    row.hour, row.weekday = now_s / HOUR_S % 24, now_s / (24 * HOUR_S) % 7
    row.plan_s = max(0.0, job.planned_s - now_s) if np.isfinite(job.planned_s) else declared.in_turn_s
    row.alone_s, row.behind_head_s, row.in_turn_s = (
        declared.alone_s,
        declared.behind_head_s,
        declared.in_turn_s,
    )
    row.head_slack_s, row.backlog_s = declared.head_s - row.limit_s, declared.backlog_s
    row.learned_alone_s, row.learned_behind_head_s = learned.alone_s, learned.behind_head_s
    row.learned_in_turn_s, row.learned_head_s = learned.in_turn_s, learned.head_s
    row.learned_backlog_s = learned.backlog_s


@inner_kernel
def _running(snapshot: Snapshot, job: Record, row: Record) -> None:
    busy, first_end_s, last_end_s = 0.0, np.inf, ABSENT
    for index in snapshot.running:
        other = snapshot.jobs[index]
        busy += other.width
        row.queue_cores += other.width * (other.queue == job.queue)
        if other.user == job.user:
            end_s = left_s(other, snapshot.now_s, LEARNED)
            first_end_s, last_end_s = min(first_end_s, end_s), max(last_end_s, end_s)
            row.user_running += 1
            row.user_cores += other.width
    row.running, row.free, row.spare = (
        len(snapshot.running),
        snapshot.cores - busy,
        snapshot.cores - busy - job.width,
    )
    row.user_first_end_s, row.user_last_end_s = min(first_end_s, last_end_s), last_end_s


@inner_kernel
def _ahead(snapshot: Snapshot, job: Record, place: int, row: Record) -> None:
    """Who is ahead in the line. The age of one like this job says how long such jobs wait at present."""
    row.oldest_s = row.smaller_oldest_s = row.queue_oldest_s = row.user_oldest_s = row.twin_oldest_s = ABSENT
    row.newest_s = row.smaller_newest_s = row.user_newest_s = ABSENT
    row.stalled_limit = row.stalled_width = row.stalled_newest_s = row.quickest_smaller = np.inf
    for index in snapshot.waiting[:place]:
        other = snapshot.jobs[index]
        age_s, work = (
            np.float32(snapshot.now_s - other.submit_s),
            np.float32(other.width * run_s(other, LEARNED)),
        )
        row.width_ahead += np.float32(other.width)
        row.oldest_s, row.newest_s = max(row.oldest_s, age_s), age_s
        if other.width <= row.free and age_s > SCALE_S:
            row.stalled += np.float32(1)
            row.stalled_limit, row.stalled_newest_s = min(row.stalled_limit, other.limit_s / row.limit_s), age_s
            row.stalled_width = min(row.stalled_width, other.width / job.width)
        if other.width <= job.width and age_s > SCALE_S:
            row.quickest_smaller = min(row.quickest_smaller, other.limit_s / row.limit_s)
        if other.width <= job.width and other.limit_s <= job.limit_s:
            row.smaller += np.float32(1)
            row.smaller_work += work
            row.smaller_oldest_s, row.smaller_newest_s = max(row.smaller_oldest_s, age_s), age_s
        if other.queue == job.queue:
            row.queue_ahead += np.float32(1)
            row.queue_work += work
            row.queue_oldest_s = max(row.queue_oldest_s, age_s)
        if other.user == job.user:
            row.user_ahead += np.float32(1)
            row.user_work += work
            row.user_oldest_s, row.user_newest_s = max(row.user_oldest_s, age_s), age_s
            if _are_twins(job, other):
                row.twins_ahead += np.float32(1)
                row.twin_oldest_s = max(row.twin_oldest_s, age_s)
    row.ahead = place
    row.user_drain_s = row.user_work / max(row.user_cores, job.width, 1e-3) + max(0.0, row.user_first_end_s)


@inner_kernel
def _recent_waits(snapshot: Snapshot, job: Record, recent: Ints, scratch: Scratch, row: Record) -> None:
    """For each kind of peer: the last wait, a fading mean of waits, and how long ago one last started."""
    tallies = scratch.tallies
    for tally in tallies:
        tally.last, tally.ago_s, tally.total, tally.weights, tally.weight = ABSENT, ABSENT, 0.0, 0.0, 1.0
    for index in range(len(recent) - 1, -1, -1):
        other, log_wait = snapshot.jobs[recent[index]], scratch.log_waits[index]
        is_similar = _is_near(other.width, job.width) and _is_near(other.limit_s, job.limit_s)
        is_larger = other.width >= job.width and other.limit_s >= job.limit_s
        ago_s = snapshot.now_s - other.start_s
        _count(tallies[_ANY], True, log_wait, ago_s)
        _count(tallies[_USER], other.user == job.user, log_wait, ago_s)
        _count(tallies[_TWIN], _are_twins(job, other), log_wait, ago_s)
        _count(tallies[_SIMILAR], is_similar, log_wait, ago_s)
        _count(tallies[_LARGER], is_larger, log_wait, ago_s)
        _count(tallies[_QUEUE], other.queue == job.queue, log_wait, ago_s)
    row.any_last, row.any_mean, row.any_ago_s = _summary(tallies[_ANY])
    row.user_last, row.user_mean, row.user_ago_s = _summary(tallies[_USER])
    row.twin_last, row.twin_mean, row.twin_ago_s = _summary(tallies[_TWIN])
    row.similar_last, row.similar_mean, row.similar_ago_s = _summary(tallies[_SIMILAR])
    row.larger_last, row.larger_mean, row.larger_ago_s = _summary(tallies[_LARGER])
    row.queue_last, row.queue_mean, row.queue_ago_s = _summary(tallies[_QUEUE])


@inner_kernel
def _habits(snapshot: Snapshot, job: Record, recent: Ints, row: Record) -> None:
    """Signs of rules that no plan knows: the scheduler's cycle, and a cap on each user's running jobs."""
    now_s, short_s, shorts, starts, span_s = snapshot.now_s, 0.0, 0, 0, 0.0
    delayed_at_s, alongside, submitted_s, ended_s, ran_s, overtaken_s = (
        -np.inf,
        0,
        np.inf,
        np.inf,
        ABSENT,
        np.inf,
    )
    row.last_end_s = np.inf
    for index in range(len(recent) - 1, -1, -1):
        other = snapshot.jobs[recent[index]]
        wait_s = other.start_s - other.submit_s
        overtaken_s = min(overtaken_s, now_s - other.submit_s)
        if now_s - other.end_s < row.last_end_s:
            row.last_end_s = now_s - other.end_s
        if len(recent) - index <= 8:
            row.window = max(row.window, (other.start_s + other.limit_s - now_s) / row.limit_s)
        if shorts < 10 and wait_s <= SCALE_S:
            short_s, shorts = short_s + wait_s, shorts + 1
        if other.user == job.user:
            submitted_s = min(submitted_s, now_s - other.submit_s)
            if now_s - other.end_s < ended_s:
                ended_s, ran_s = now_s - other.end_s, other.end_s - other.start_s
            if starts < 8:
                starts, span_s = starts + 1, now_s - other.start_s
            if wait_s > 5 * SCALE_S:
                delayed_at_s = max(delayed_at_s, other.start_s)
            alongside += other.start_s <= delayed_at_s and not other.end_s <= delayed_at_s
    row.short_wait, row.overtaken_s = short_s / max(1, shorts), overtaken_s
    row.user_room = alongside - row.user_running - row.user_ahead if alongside else np.inf
    row.user_submitted_s, row.user_ended_s, row.user_ran_s = submitted_s, ended_s, ran_s
    row.user_pace_s = row.user_ahead * span_s / max(1, starts)


@hot_kernel
def _are_twins(job: Record, other: Record) -> bool:
    alike = other.user == job.user and other.workload == job.workload
    return bool(alike and other.width == job.width and other.limit_s == job.limit_s)


@hot_kernel
def _is_near(one: float, other: float) -> bool:
    return one < 2 * other and other < 2 * one or one == other


@hot_kernel
def _count(tally: Record, is_peer: bool, log_wait: float, ago_s: float) -> None:
    if is_peer and tally.weight > _FADED:
        if tally.weights == 0:
            tally.last, tally.ago_s = log_wait, ago_s
        tally.total += tally.weight * log_wait
        tally.weights += tally.weight
        tally.weight *= _FADE


@hot_kernel
def _summary(tally: Record) -> tuple[float, float, float]:
    return tally.last, tally.total / tally.weights if tally.weights else ABSENT, tally.ago_s
