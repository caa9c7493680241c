"""The event loop. It can stop between any two instants and be resumed.

Intervals are half open: at one instant, pods end before others start. A scrape comes last, so that no
decision sees usage from its own instant.
"""

import numpy as np

from trimtab.scoring import heap, ledger
from trimtab.scoring.jit import Record, hot_kernel, inner_kernel, kernel
from trimtab.scoring.queueing import bookings
from trimtab.scoring.queueing.model import UNSEEN
from trimtab.scoring.queueing.outlook import Outlook
from trimtab.simcore.engine.nodes import contention, monitoring
from trimtab.simcore.engine.queue.admission import Admission, decide, end_pod, next_instant_s, start
from trimtab.simcore.engine.scheduler import kube_scheduler, pending, placing
from trimtab.simcore.engine.scheduler.baselines import TRIMARAN_LVRB, TRIMARAN_TLP
from trimtab.simcore.engine.world import World

FINISHED, PAUSED, LABELS_DUE = range(3)


@kernel
def advance(
    world: World | None,
    admission: Admission | None,
    view: Outlook | None,
    settings: Record,
    options: Record,
    instants: int,
) -> int:
    """Simulate at most so many instants, or until the classifier has something to learn.

    A part that the run does not need is None, and is left out of the compiled code: `world` if every pod
    is queued and none has usage, `admission` if none is queued, `view` unless planned starts are recorded.
    """
    for _ in range(instants):
        now_s, opening = np.inf, False
        if admission is not None:
            now_s = next_instant_s(admission)
        if world is not None:
            if world.state.model[0].due:
                return LABELS_DUE
            now_s = _next_instant_s(world, settings, options, now_s)
        if now_s == np.inf:
            return FINISHED
        if world is not None:
            world.clock[0].now_s = now_s
            # Pods that are already running take their room first, and the queue gets the same instant again.
            opening = world.clock[0].arrived < world.clock[0].in_flight
            _complete(world, options)
            _arrive(world)
            read = _deliver(world, settings, options) and options.filters_by_usage
            pending.begin_waking(options, world.clock[0], read)
        if admission is not None:  # noqa: SIM102 - numba leaves out a branch only for a test of None alone
            if not opening:
                _admit(world, admission, view, settings, now_s)
        if world is not None:
            placing.place(world, settings, options)
            if admission is not None:
                _adopt(world, admission, now_s)
            _measure(world, settings)
    return PAUSED


@hot_kernel
def _admit(
    world: World | None, admission: Admission, view: Outlook | None, settings: Record, now_s: float
) -> None:
    queue = admission.queue
    if world is not None:
        for place in range(world.clock[0].moved):
            end_pod(admission, world.truth.moved[place], now_s)
    decide(admission, view, now_s)
    for place in range(queue.line[0].admitted):
        job = queue.jobs[queue.admitted[place]]
        start(admission, queue.admitted[place], now_s, world is None)
        if world is not None:
            for pod in range(job.first_pod, job.first_pod + job.pods):
                task = world.truth.tasks[admission.pod_tasks[pod]]
                task.node, requests = queue.plan.pod_nodes[pod], world.scheduler.requests[task.shape]
                task.duration_s *= 1 - admission.entries[queue.admitted[place]].gain
                row = ledger.enrol(world.state, task.workload, requests, task.batch, task.deadline_s)
                placing.start_pod(world, settings, row, admission.pod_tasks[pod])


@hot_kernel
def _adopt(world: World, admission: Admission, now_s: float) -> None:
    """Tell the plan of the pods that kube-scheduler has just placed."""
    for place in range(world.clock[0].moved):
        task_row = world.truth.moved[place]
        row = admission.task_jobs[task_row]
        if admission.queue.jobs[row].status == UNSEEN:
            bookings.adopt(
                admission.queue, admission.queue.jobs[row], world.truth.tasks[task_row].node, now_s
            )
        start(admission, row, now_s, False)


@hot_kernel
def _measure(world: World, settings: Record) -> None:
    clock = world.clock[0]
    while heap.first_key(world.truth.changes) <= clock.now_s:
        contention.settle(world.truth, world.state, heap.pop(world.truth.changes), clock.now_s)
    if clock.next_scrape_s <= clock.now_s:
        monitoring.scrape(world.monitoring, world.truth, world.state, clock)
        clock.next_scrape_s += settings.interval_s


@inner_kernel
def _next_instant_s(world: World, settings: Record, options: Record, queue_s: float) -> float:
    clock, truth = world.clock[0], world.truth
    arrival_s = truth.tasks[clock.arrived].submit_s if clock.arrived < len(truth.tasks) else np.inf
    arrival_s = min(arrival_s, queue_s)
    if clock.started == clock.finished and clock.now_s >= clock.busy_s + options.quiet_s:
        # Nothing runs, and no further reading can tell a policy anything new.
        if arrival_s == np.inf:
            return np.inf
        idle_s = max(0.0, arrival_s - options.quiet_s - clock.next_scrape_s)
        clock.next_scrape_s += np.floor(idle_s / settings.interval_s) * settings.interval_s
    watched_s = min(clock.next_scrape_s, monitoring.next_delivery_s(world.monitoring, clock, options))
    return float(min(arrival_s, heap.first_key(truth.ends), heap.first_key(truth.changes), watched_s))


@inner_kernel
def _complete(world: World, options: Record) -> None:
    clock, truth = world.clock[0], world.truth
    clock.moved = 0
    while heap.first_key(truth.ends) <= clock.now_s:
        row = heap.pop(truth.ends)
        truth.moved[clock.moved] = truth.runners[row].task
        clock.moved += 1
        pod = world.state.pods[row]
        heap.put(truth.changes, pod.node, clock.now_s, pod.node)
        kube_scheduler.account(world.scheduler.views[pod.node], pod, -1.0)
        pending.note_room(world.scheduler, clock, pod.node)
        ledger.release(world.state, row, clock.now_s)
        if not options.scrapes:
            ledger.forget(world.state, row)  # no reading will come to do it
        clock.finished += 1
        clock.busy_s = clock.now_s


@inner_kernel
def _arrive(world: World) -> None:
    clock, tasks = world.clock[0], world.truth.tasks
    while clock.arrived < len(tasks) and tasks[clock.arrived].submit_s <= clock.now_s:
        if not tasks[clock.arrived].queued:
            pending.join(world.scheduler, tasks, clock.arrived)
        clock.arrived += 1
        clock.busy_s = clock.now_s


@inner_kernel
def _deliver(world: World, settings: Record, options: Record) -> bool:
    clock = world.clock[0]
    if monitoring.next_delivery_s(world.monitoring, clock, options) > clock.now_s:
        return False
    monitoring.deliver(world.monitoring, world.state, settings, clock, options.learns)
    if options.scorer == TRIMARAN_TLP or options.scorer == TRIMARAN_LVRB:
        monitoring.average(world.monitoring, world.state, world.scheduler.views, clock)
    return True
