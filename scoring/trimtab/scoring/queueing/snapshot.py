"""One planning pass over a snapshot, for a driver that keeps no plan between passes.

Rows and nodes are numbers into the snapshot's own arrays. Amounts are in any columns, with cores first.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from trimtab.scoring.forecast.run_times import CORRECTIONS_S
from trimtab.scoring.jit import Record, Records, threaded_kernel
from trimtab.scoring.policy.queue import QueuePolicy
from trimtab.scoring.queueing import bookings, capacity, disciplines, model, outlook, promises, shredding
from trimtab.scoring.queueing.model import IMPOSSIBLE, LIVE_DEPTH, NOBODY, RESERVED, WAITING, Queue
from trimtab.scoring.queueing.outlook import Cause, Outlook
from trimtab.scoring.resources import Bools, Floats, Ints

MAX_SHREDS = 10_000  # in one pass


class Running(NamedTuple):
    """Every pod that holds room or has been admitted to it, whether or not it came through the queue."""

    node: Ints
    requests: Floats  # [pod, column]
    end_s: Floats  # infinite for a service; one that is overdue is expected to stay another minute


class Waiting(NamedTuple):
    pods: Ints  # at least one; they start together
    requests: Floats  # [job, column] of each pod
    mask: Ints  # its row of `Snapshot.eligible`
    submit_s: Floats
    priority: Ints
    estimate_s: Floats  # NaN if unknown
    limit_s: Floats | None = None  # as declared, or NaN; it matters only under `seniority_seconds`
    is_sweep: Bools | None = None  # its `pods` are the tasks that could start now, together or not
    upward_rank_s: Floats | None = None  # it matters only under `order: upward-rank`


class Reservation(NamedTuple):
    start_s: float
    nodes: list[int]  # one for each pod


class Snapshot(NamedTuple):
    now_s: float
    allocatable: Floats  # [node, column]
    eligible: Bools  # [mask, node]
    running: Running
    waiting: Waiting
    reservations: Mapping[int, Reservation] = {}  # by job, from the last pass
    slowdowns: Records | None = None  # SLOWDOWNS, kept with `thresholds.learn`, for adaptive thresholds
    topology: Ints | None = None  # [node] from `topology.places`; by default the nodes are in order


class Decision(NamedTuple):
    admitted: dict[int, list[int]]  # the node of each pod, by job, in order of admission
    reservations: dict[int, Reservation]
    order: list[int]  # the jobs that go on waiting, without those that never fit
    start_s: Floats  # [job] now, reserved or projected; infinite if none can be given
    causes: list[Cause]  # [job]
    blockers: Ints  # [job] the job that it would delay or has to follow, or NOBODY
    # The nodes of single tasks that start now, by sweep. All else that is said of such a sweep is about its
    # other tasks. One whose last task starts is in `admitted` instead, with all that start now.
    shredded: dict[int, list[int]] = {}


def decide(snapshot: Snapshot, policy: QueuePolicy) -> Decision:
    """Plan once. Other threads run meanwhile, and the first call compiles."""
    rules, count = model.rules_of(policy, LIVE_DEPTH), len(snapshot.waiting.pods)
    queue = _lay_out(snapshot, policy)
    promised = _recall(queue, snapshot) if rules.promises else 0
    view, causes, blockers = outlook.new_outlook(queue), np.zeros(count, np.int64), np.full(count, NOBODY)
    _plan(queue, rules, float(snapshot.now_s), count, promised)
    _foresee(queue, view, causes, blockers)

    line, status, start_s = queue.line[0], queue.jobs["status"][:count], view.start_s[:count]
    admitted, shredded = _starting(queue)
    start_s[list(admitted)] = snapshot.now_s
    reserved = np.flatnonzero(status == RESERVED).tolist()
    causes[status == IMPOSSIBLE] = Cause.NEVER_FITS
    causes[(causes == Cause.WOULD_DELAY) & ~_known(snapshot.waiting.estimate_s)] = Cause.UNKNOWN_RUN_TIME
    if reserved and not rules.promises:
        blockers[causes == Cause.NOT_ITS_TURN] = reserved[0]
    return Decision(
        admitted=admitted,
        reservations={row: Reservation(float(start_s[row]), _nodes_of(queue, row)) for row in reserved},
        order=queue.waiting[: line.waiting].tolist(),
        start_s=start_s,
        causes=[Cause(cause) for cause in causes.tolist()],
        blockers=blockers,
        shredded=shredded,
    )


def _starting(queue: Queue) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    """The nodes of what starts now: of jobs that leave the queue, and of sweeps that stay."""
    admitted: dict[int, list[int]] = {}
    shredded: dict[int, list[int]] = {}
    rows = queue.admitted[: queue.line[0].admitted]
    origins = queue.jobs["origin"][rows]
    stays = queue.jobs["status"][origins] <= RESERVED
    for row, origin, is_shred in zip(rows.tolist(), origins.tolist(), stays.tolist(), strict=True):
        (shredded if is_shred else admitted).setdefault(origin, []).extend(_nodes_of(queue, row))
    return admitted, shredded


def _known(estimate_s: Floats) -> Bools:
    return np.isfinite(estimate_s) & (estimate_s > 0)


def _lay_out(snapshot: Snapshot, policy: QueuePolicy) -> Queue:
    """Running pods follow the waiting jobs, each as a job of one pod."""
    waiting, running, now_s = snapshot.waiting, snapshot.running, snapshot.now_s
    count, (node_count, columns) = len(waiting.pods), snapshot.allocatable.shape
    pods = np.r_[waiting.pods, np.ones(len(running.node))].astype(np.int64)
    for name, rows, end in (
        ("node", running.node, node_count),
        ("mask", waiting.mask, len(snapshot.eligible)),
    ):
        if len(rows) and not 0 <= rows.min() <= rows.max() < end:  # kernels check no bounds
            raise ValueError(f"a {name} is out of range")
    if (pods < 1).any() or snapshot.eligible.shape[1:] != (node_count,):
        raise ValueError("a job has no pods, or the masks do not match the nodes")
    if snapshot.topology is not None and snapshot.topology.shape != (node_count,):
        raise ValueError("the topology does not match the nodes")
    is_sweep = (
        np.zeros(count, np.bool_) if waiting.is_sweep is None else waiting.is_sweep & model.shreds(policy)
    )
    spare_rows = min(MAX_SHREDS, int(waiting.pods[is_sweep].sum()))
    requests = np.r_[waiting.requests.reshape(-1, columns), running.requests.reshape(-1, columns)]
    queue = model.new_queue(
        policy, snapshot.allocatable, snapshot.eligible, pods, requests, snapshot.topology, spare_rows
    )
    jobs, held = queue.jobs[:count], queue.jobs[count : len(pods)]
    jobs["mask"], jobs["priority"], jobs["submit_s"] = waiting.mask, waiting.priority, waiting.submit_s
    estimate_s = np.maximum(waiting.estimate_s, model.SHORTEST_S)
    jobs["estimate_s"] = np.where(_known(waiting.estimate_s), estimate_s, policy.estimates.unknown_seconds)
    jobs["is_sweep"], jobs["upward_s"] = is_sweep, jobs["estimate_s"]
    if waiting.upward_rank_s is not None:
        jobs["upward_s"] = np.where(
            np.isnan(waiting.upward_rank_s), jobs["estimate_s"], waiting.upward_rank_s
        )
    if waiting.limit_s is not None:
        jobs["limit_s"] = np.where(_known(waiting.limit_s), np.fmax(waiting.limit_s, estimate_s), np.inf)
    end_s = np.where(np.isnan(running.end_s), now_s + policy.estimates.unknown_seconds, running.end_s)
    held["start_s"], held["end_s"] = now_s, np.where(end_s > now_s, end_s, now_s + CORRECTIONS_S[0])
    queue.plan.pod_nodes[held["first_pod"]] = running.node
    if snapshot.slowdowns is not None:
        queue.slowdowns[:] = snapshot.slowdowns
    return queue


def _recall(queue: Queue, snapshot: Snapshot) -> int:
    """List the earlier reservations as candidates. One whose nodes have gone keeps its turn."""
    for place, (row, (start_s, nodes)) in enumerate(snapshot.reservations.items()):
        job = queue.jobs[row]
        job.start_s, queue.candidates[place] = start_s, row
        if len(nodes) == job.pods and 0 <= min(nodes) <= max(nodes) < len(snapshot.allocatable):
            queue.plan.pod_nodes[job.first_pod : job.first_pod + job.pods] = sorted(nodes)
    return len(snapshot.reservations)


def _nodes_of(queue: Queue, row: int) -> list[int]:
    first = queue.jobs["first_pod"][row]
    return list(queue.plan.pod_nodes[first : first + queue.jobs["pods"][row]].tolist())


@threaded_kernel
def _plan(queue: Queue, rules: Record, now_s: float, waiting: int, promised: int) -> None:
    plan, jobs, kept = queue.plan, queue.jobs, 0
    capacity.advance(plan, now_s)
    for row in range(waiting, queue.line[0].rows):
        capacity.hold(plan, jobs[row], now_s, jobs[row].end_s, 1)
    for row in range(waiting):
        bookings.submit(queue, rules, row)
    for place in range(promised):
        queue.candidates[kept] = queue.candidates[place]
        kept += jobs[queue.candidates[place]].status == WAITING
    promises.reinstate(queue, kept)
    promises.honour(queue)
    disciplines.schedule(queue, rules, True)
    if rules.shreds:
        shredding.shred(queue, rules)
    if not rules.promises:
        bookings.reserve_first(queue)


@threaded_kernel
def _foresee(queue: Queue, view: Outlook, causes: Ints, blockers: Ints) -> None:
    outlook.explain(queue, view, causes, blockers)
    outlook.project(queue, view)
