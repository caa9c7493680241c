"""Runs a queue cycle for the operator, which keeps no plan between cycles.

The queue is laid out afresh from a snapshot of the cluster. What has happened since the last cycle is found
by comparing the two, so no event can be missed. Columns are those of `ClusterState`.
"""

import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from trimtab.scoring.cluster.state import RESERVED_ROOM
from trimtab.scoring.kernels.jit import Record, Records, threaded_kernel
from trimtab.scoring.policy.queue import QueuePolicy
from trimtab.scoring.queueing import cycle, lifecycle, model, outlook, steering
from trimtab.scoring.queueing.idleness import IDLE_NODE
from trimtab.scoring.queueing.model import IMPOSSIBLE, JOB, NOBODY, RESERVED, STOPPING, WAITING, Nodes, Queue
from trimtab.scoring.queueing.outlook import Cause, Outlook
from trimtab.scoring.queueing.plan import capacity
from trimtab.scoring.queueing.sharing import prospects, recall
from trimtab.scoring.queueing.sharing.model import Sharing, Terms
from trimtab.scoring.resources import Floats, Ints

MAX_SHREDS = 10_000  # in one cycle
_STATED = (
    "arrival",
    "pods",
    "per_node",
    "priority",
    "estimate_s",
    "limit_s",
    "upward_s",
    "is_preemptible",
    "team",
)


class Snapshot(NamedTuple):
    now_s: float
    nodes: Nodes
    node_keys: Ints  # any number that a node keeps from one snapshot to the next
    waiting: Records  # JOB, by arrival. A sweep's `pods` are the tasks that could start now
    running: Records  # JOB, from `occupancy`: a row for each pod that has an end, with its job's rows linked
    running_nodes: Ints
    awaited: Ints  # the rows of `running` whose pods have yet to be bound
    slowdowns: Records  # SLOWDOWNS, kept with `thresholds.learn`
    completions: int = 0  # of the queue's jobs, so far
    idle_nodes: Records | None = None  # IDLE_NODE, where jobs may harvest
    # JOB: the pod sets of waiting jobs after their first. `origin` is the job's row, and ascends.
    later_sets: Records = np.zeros(0, JOB)
    # The rest is for a policy with sharing rules. A running job that was stopped has the status STOPPING.
    columns: Mapping[str, int] = {}  # by the name of the resource
    accounts: recall.Accounts = recall.Accounts()  # as they were stored, for the first cycle


class Start(NamedTuple):
    nodes: list[int]  # one for each pod, set after set
    estimate_s: float  # what the plan assumes from now on


class Reservation(NamedTuple):
    start_s: float
    nodes: list[int]
    ticket: int


class Decision(NamedTuple):
    """What a cycle decided, and what it foresees. Jobs are rows of the snapshot's `waiting`."""

    snapshot: Snapshot
    policy: QueuePolicy
    admitted: dict[int, Start]  # in order of admission
    # The single tasks that start now, by sweep. All else that is said of such a sweep is about its other
    # tasks. One whose last task starts is in `admitted` instead, with all that start now.
    shredded: dict[int, Start]
    stopped: dict[int, int]  # the `stop_cause` of each running job that must stop, by its `arrival`
    reservations: dict[int, Reservation]
    order: list[int]  # the jobs that go on waiting, without those that never fit or are preemptible
    start_s: Floats  # [job] now, reserved or projected; infinite if none can be given
    causes: list[Cause]  # [job]
    blockers: Ints  # [job] the job that it would delay or has to follow, or NOBODY
    ends_s: Floats  # for each row of the snapshot's `running`
    work_core_s: float  # that running and waiting jobs have still to do
    reserved_room: Records  # RESERVED_ROOM, by node
    wake_s: float
    memory: "_Memory"
    shared: recall.Remembered | None  # under sharing rules


class _Memory(NamedTuple):
    """The queue as a cycle left it, for the next one to compare with."""

    waiting: Ints  # a sorted digest for each job
    running: Ints  # and for each pod
    running_ends_s: Floats
    ranked_s: float  # when the order was last brought up to date
    tickets: int
    turns: Ints


def decide(snapshot: Snapshot, policy: QueuePolicy, before: Decision | None = None) -> Decision:
    """Run one cycle after the one that gave `before`. Other threads run meanwhile, and the first compiles."""
    rules, count, now_s = model.rules_of(policy), len(snapshot.waiting), float(snapshot.now_s)
    queue = _lay_out(snapshot, policy)
    line, held = queue.line[0], np.arange(count, count + len(snapshot.running))
    _fill(queue, rules, now_s, before.memory.ranked_s if before else now_s, count, len(held))
    changed = _note_changes(queue, rules, snapshot, policy, before, held)
    if before and rules.promises and not policy.teams:
        _recall(queue, snapshot, before)
    sharing, terms = (
        _resume_sharing(queue, snapshot, policy, before) if policy.has_sharing_rules else (None, None)
    )
    idle_nodes = np.zeros(0, IDLE_NODE) if snapshot.idle_nodes is None else snapshot.idle_nodes
    _run(queue, rules, idle_nodes, sharing, now_s)

    starts = queue.admitted[: line.admitted]
    running, running_ends_s = _running_digests(queue, rules, snapshot, np.r_[held, starts])
    ranked_s = before.memory.ranked_s if before and not changed else now_s
    turns, wake_s = queue.plan.nodes["turn"].copy(), float(line.wake_s)
    memory = _Memory(
        _waiting_digests(queue, snapshot), running, running_ends_s, ranked_s, line.tickets, turns
    )

    shared = None
    if sharing and terms:
        leaders = queue.jobs[np.r_[starts, held[queue.jobs["origin"][held] == held]]]
        waiting = queue.jobs[queue.waiting[: line.waiting]]
        shared = recall.remember(policy, snapshot.nodes, snapshot.node_keys, terms, sharing, waiting, leaders)

    view = outlook.new_outlook(len(queue.jobs), queue.plan)
    causes = np.zeros(count, np.int64)
    blockers = np.full(count, NOBODY)
    room, awaited = np.zeros(len(turns), RESERVED_ROOM), np.r_[held[snapshot.awaited], starts]
    teams = sharing if policy.teams else None
    work_core_s = _foresee(queue, rules, teams, view, causes, blockers, room, np.arange(len(room)), awaited)
    jobs, start_s, (admitted, shredded) = queue.jobs[:count], view.start_s[:count], _starts(queue)
    start_s[list(admitted)] = now_s
    reserved = np.flatnonzero(jobs["status"] == RESERVED).tolist()
    causes[queue.preemptible[: line.preemptible]] = Cause.NOT_IDLE
    causes[jobs["status"] == IMPOSSIBLE] = Cause.NEVER_FITS
    causes[(causes == Cause.WOULD_DELAY) & ~(snapshot.waiting["estimate_s"] < np.inf)] = (
        Cause.UNKNOWN_RUN_TIME
    )
    causes[
        (jobs["status"] == IMPOSSIBLE) & (rules.longest_s < jobs["limit_s"]) & (jobs["limit_s"] < np.inf)
    ] = Cause.TOO_LONG
    if terms and snapshot.nodes.closed is not None:
        _blame_maintenance(snapshot, jobs, terms.windows_s, causes, blockers)
    if reserved and not rules.promises:
        blockers[causes == Cause.NOT_ITS_TURN] = reserved[0]
    return Decision(
        snapshot=snapshot,
        policy=policy,
        admitted=admitted,
        shredded=shredded,
        stopped={
            int(job["arrival"]): int(job["stop_cause"]) for job in queue.jobs[queue.stopped[: line.stopped]]
        },
        reservations={
            row: Reservation(start_s[row], _nodes_of(queue, row), jobs["ticket"][row]) for row in reserved
        },
        order=queue.waiting[: line.waiting].tolist(),
        start_s=start_s,
        causes=[Cause(cause) for cause in causes.tolist()],
        blockers=blockers,
        ends_s=queue.jobs["end_s"][held],
        work_core_s=work_core_s,
        reserved_room=room,
        wake_s=wake_s,
        memory=memory,
        shared=shared,
    )


def decide_by(
    call: Callable[..., Any], snapshot: Snapshot, policy: QueuePolicy, before: Decision | None
) -> Decision:
    """Run `decide` through `call`, which may cross to another process. No row crosses without need."""
    if before:
        before = before._replace(snapshot=before.snapshot._replace(running=np.zeros(0, JOB)))
    return Decision(snapshot, *call(_decide_without_snapshot, snapshot, policy, before))


def _decide_without_snapshot(
    snapshot: Snapshot, policy: QueuePolicy, before: Decision | None
) -> tuple[Any, ...]:
    return decide(snapshot, policy, before)[1:]


def _lay_out(snapshot: Snapshot, policy: QueuePolicy) -> Queue:
    """Return an empty queue whose rows are the waiting jobs, the running pods, later sets and spare ones."""
    waiting, running, later, nodes = snapshot.waiting, snapshot.running, snapshot.later_sets, snapshot.nodes
    if (np.r_[waiting["pods"], later["pods"]] < 1).any() or nodes.eligible.shape[1:] != (
        len(nodes.allocatable),
    ):
        raise ValueError("a job has no pods, or the masks do not match the nodes")  # kernels check no bounds
    for rows, end in (
        (snapshot.running_nodes, len(nodes.allocatable)),
        (np.r_[waiting["mask"], later["mask"]], len(nodes.eligible)),
        (later["origin"], len(waiting)),
    ):
        if len(rows) and not 0 <= rows.min() <= rows.max() < end:
            raise ValueError("a node or a mask is out of range")
    count, held = len(waiting), len(waiting) + len(running)
    used, is_sweep = held + len(later), waiting["is_sweep"] & model.shreds(policy)
    jobs = np.zeros(used + min(MAX_SHREDS, int(waiting["pods"][is_sweep].sum())), JOB)
    stated = [rows.view(np.uint8) for rows in (waiting, running, later)]
    jobs.view(np.uint8)[: used * JOB.itemsize] = np.concatenate(stated)
    jobs["is_sweep"][:count] = is_sweep
    jobs["next_set"][count:held] += count * (running["next_set"] > 0)
    pods, leads = jobs["pods"][:used].copy(), np.r_[True, running["next_set"][:-1] == 0][: len(running)]
    units = model.enter_requests(jobs[:used], pods, jobs["request"][:used].copy(), nodes)
    jobs["origin"][count:held] = count + np.maximum.accumulate(np.arange(len(running)) * leads)
    for row in reversed(range(held, used)):
        jobs["origin"][row] = first = later["origin"][row - held]
        jobs["next_set"][row], jobs["next_set"][first] = jobs["next_set"][first], row
    queue = model.new_queue(policy, nodes, jobs, pods, units, range(used, len(jobs)))
    queue.plan.pod_nodes[jobs["first_pod"][count:held]] = snapshot.running_nodes
    queue.slowdowns[:] = snapshot.slowdowns
    return queue


def _resume_sharing(
    queue: Queue, snapshot: Snapshot, policy: QueuePolicy, before: Decision | None
) -> tuple[Sharing, Terms]:
    count, remembered = len(snapshot.waiting), before.shared if before else None
    waiting, running = queue.jobs[:count], queue.jobs[count : count + len(snapshot.running)]
    running["status"][snapshot.running["status"] == STOPPING] = STOPPING
    for rows, known in ((waiting, remembered.waiting), (running, remembered.running)) if remembered else ():
        rows["standing"] = [
            known.get(*each) for each in zip(rows["arrival"].tolist(), rows["standing"].tolist(), strict=True)
        ]
    accounts = remembered.accounts if remembered else snapshot.accounts
    return recall.resume(
        policy, snapshot.nodes, snapshot.node_keys, snapshot.columns, queue, accounts, remembered
    )


def _blame_maintenance(
    snapshot: Snapshot, jobs: Records, windows_s: Floats, causes: Ints, blockers: Ints
) -> None:
    """Blame maintenance where all of a job's nodes are closed, or only a window keeps it waiting."""
    nodes, now_s = snapshot.nodes, snapshot.now_s
    assert nodes.closed is not None
    overlaps = (windows_s[:, 0] < now_s + jobs["estimate_s"][:, None]) & (now_s < windows_s[:, 1])
    meets = (nodes.eligible @ nodes.closed.T)[jobs["mask"]]
    has_room = np.isin(causes, (Cause.WOULD_DELAY, Cause.UNKNOWN_RUN_TIME, Cause.NOT_ITS_TURN)) & (
        blockers == NOBODY
    )
    is_open = ~nodes.closed[(windows_s[:, 0] <= now_s) & (now_s < windows_s[:, 1])].any(axis=0)
    is_shut_out = ~(nodes.eligible @ is_open)[jobs["mask"]] & (jobs["status"] <= RESERVED)
    causes[(has_room & (overlaps & meets).any(axis=1)) | is_shut_out] = Cause.MAINTENANCE


def _note_changes(
    queue: Queue, rules: Record, snapshot: Snapshot, policy: QueuePolicy, before: Decision | None, held: Ints
) -> bool:
    """Tell the queue what has happened since `before`, and return whether anything has."""
    line, nodes = queue.line[0], snapshot.nodes
    line.changed = line.room_freed = line.reranked = True
    if before is None or before.policy != policy or before.snapshot.completions != snapshot.completions:
        return True
    old_nodes, memory = before.snapshot.nodes, before.memory
    if not np.array_equal(before.snapshot.node_keys, snapshot.node_keys):
        return True
    waiting, (running, _) = _waiting_digests(queue, snapshot), _running_digests(queue, rules, snapshot, held)
    early = memory.running[memory.running_ends_s > snapshot.now_s]
    line.room_freed = (
        (nodes.lasting > old_nodes.lasting).any() or _lacks(waiting, memory.waiting) or _lacks(running, early)
    )
    pairs = zip(
        (waiting, running, nodes.lasting, nodes.places),
        (*memory[:2], old_nodes.lasting, old_nodes.places),
        strict=True,
    )
    line.changed = line.reranked = not all(np.array_equal(now, then) for now, then in pairs)  # type: ignore[arg-type]
    return bool(line.changed)


def _recall(queue: Queue, snapshot: Snapshot, before: Decision) -> None:
    """Put the earlier reservations back, for the cycle to check. One whose nodes have gone keeps its turn."""
    line, old_keys = queue.line[0], before.snapshot.node_keys
    line.tickets, line.disturbed = before.memory.tickets, True
    if np.array_equal(old_keys, snapshot.node_keys):
        queue.plan.nodes["turn"] = before.memory.turns
    rows = dict(zip(snapshot.waiting["arrival"].tolist(), range(len(snapshot.waiting)), strict=True))
    places = dict(zip(snapshot.node_keys.tolist(), range(len(snapshot.node_keys)), strict=True))
    for old_row, (start_s, old_nodes, ticket) in before.reservations.items():
        row = rows.get(before.snapshot.waiting["arrival"][old_row])
        if row is not None and (job := queue.jobs[row]).status == WAITING and not job.is_preemptible:
            # It holds nothing yet, so it is given no time to release.
            job.status, job.start_s, job.end_s, job.ticket = RESERVED, start_s, -np.inf, ticket
            line.reserved += 1
            nodes = [places[key] for key in old_keys[old_nodes].tolist() if key in places]
            if len(nodes) == len(pods := _pods_of(queue, row)):
                queue.plan.pod_nodes[pods] = nodes


def _waiting_digests(queue: Queue, snapshot: Snapshot) -> Ints:
    jobs = queue.jobs[: len(snapshot.waiting)]
    waits = (jobs["status"] <= RESERVED) | (jobs["status"] == IMPOSSIBLE)
    masks = np.array([zlib.crc32(mask.tobytes()) for mask in snapshot.nodes.eligible], np.int64)
    stated = (*(jobs[name] for name in _STATED), masks[jobs["mask"]], snapshot.waiting["request"].sum(axis=1))
    later = snapshot.later_sets
    of_later = (
        jobs["arrival"][later["origin"]],
        later["pods"],
        masks[later["mask"]],
        later["request"].sum(axis=1),
    )
    return np.sort(np.r_[_digest(*stated)[waits], _digest(*of_later)[waits[later["origin"]]]])


def _running_digests(queue: Queue, rules: Record, snapshot: Snapshot, rows: Ints) -> tuple[Ints, Floats]:
    """Return a sorted digest of each pod of these rows, and when it is expected to end."""
    sizes = np.r_[snapshot.waiting["request"].sum(axis=1), snapshot.running["request"].sum(axis=1)]
    jobs, counts = queue.jobs, queue.jobs["pods"][rows]
    rows = rows.repeat(counts)
    pods = jobs["first_pod"][rows] + np.arange(len(rows)) - (counts.cumsum() - counts).repeat(counts)
    ends_s = jobs["end_s"][rows]
    # Where an overrun does not count as a change, the first estimate stands for the end.
    told_s = ends_s if rules.replans_overruns else jobs["start_s"][rows] + jobs["estimate_s"][rows]
    size = sizes[np.where(rows < len(sizes), rows, jobs["origin"][rows])]
    digests = _digest(queue.plan.pod_nodes[pods], told_s, size)
    order = np.argsort(digests)
    return digests[order], ends_s[order]


def _digest(*columns: Records) -> Ints:
    """Mix the bits of each row's values into one number."""
    mixed = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        mixed = (mixed ^ column.astype(np.float64).view(np.int64)) * 0x1E3779B97F4A7C15
        mixed ^= mixed >> 29
    return mixed


def _lacks(digests: Ints, wanted: Ints) -> bool:
    """Whether `wanted` has a value more often than the sorted `digests` have it."""
    values, counts = np.unique(wanted, return_counts=True)
    return bool((np.searchsorted(digests, values, "right") - np.searchsorted(digests, values) < counts).any())


def _starts(queue: Queue) -> tuple[dict[int, Start], dict[int, Start]]:
    """Return what starts now: of the jobs that leave the queue, and of the sweeps that stay."""
    admitted: dict[int, Start] = {}
    shredded: dict[int, Start] = {}
    for row in queue.admitted[: queue.line[0].admitted].tolist():
        origin, start = queue.jobs["origin"].item(row), Start([], queue.jobs["estimate_s"].item(row))
        starts = shredded if queue.jobs["status"][origin] <= RESERVED else admitted
        starts.setdefault(origin, start).nodes.extend(_nodes_of(queue, row))
    return admitted, shredded


def _nodes_of(queue: Queue, row: int) -> list[int]:
    return list(queue.plan.pod_nodes[_pods_of(queue, row)].tolist())


def _pods_of(queue: Queue, row: int) -> list[int]:
    """Return the places in `Plan.pod_nodes` of a job's pods, set after set."""
    first, following = queue.jobs["first_pod"].item(row), queue.jobs["next_set"].item(row)
    own = list(range(first, first + queue.jobs["pods"].item(row)))
    return own + _pods_of(queue, following) if following else own


@threaded_kernel
def _fill(queue: Queue, rules: Record, now_s: float, ranked_s: float, waiting: int, running: int) -> None:
    capacity.advance(queue.plan, now_s)
    for row in range(waiting, waiting + running):
        lifecycle.adopt(queue, row)
    lifecycle.extend_overdue(queue)
    for row in range(waiting):
        lifecycle.submit(queue, rules, row, ranked_s)


@threaded_kernel
def _run(queue: Queue, rules: Record, idle_nodes: Records, sharing: Sharing | None, now_s: float) -> None:
    cycle.run(queue, rules, idle_nodes, sharing, now_s)


@threaded_kernel
def _foresee(
    queue: Queue,
    rules: Record,
    teams: Sharing | None,
    view: Outlook,
    causes: Ints,
    blockers: Ints,
    room: Records,
    node_rows: Ints,
    awaited: Ints,
) -> float:
    if teams is not None:
        prospects.put_in_fair_order(queue, teams)
    elif not rules.promises:
        lifecycle.reserve_first(queue)
    steering.publish(queue, room, node_rows, awaited)
    outlook.explain(queue, view, causes, blockers)
    outlook.project(queue, view)
    if teams is not None:
        prospects.correct(queue, rules, teams, view.start_s, causes)
    return outlook.work_core_s(queue, queue.plan.pool[0].now_s)
