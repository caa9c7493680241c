"""Give waiting pods a node, by kube-scheduler or by the deferral gate, and start them."""

from trimtab.scoring.cluster import ledger
from trimtab.scoring.kernels import heap
from trimtab.scoring.kernels.jit import Record, inner_kernel
from trimtab.scoring.placement import deferral, spreading
from trimtab.scoring.resources import CPU, MEMORY
from trimtab.simcore.engine.nodes import contention
from trimtab.simcore.engine.scheduler import baselines, kube_scheduler, pending, series
from trimtab.simcore.engine.world import NOBODY, World


@inner_kernel
def place(world: World, settings: Record, options: Record) -> None:
    clock, state, scheduler, tasks = world.clock[0], world.state, world.scheduler, world.truth.tasks
    clock.moved, last_row = 0, NOBODY
    while True:
        shape = pending.next_line(scheduler, state, options, clock)
        if shape == NOBODY:
            return
        task_row = scheduler.shapes[shape].first
        task = tasks[task_row]
        if (
            not task.batch
            and task.submit_s < max(clock.now_s, task.restart_s) >= task.submit_s + task.duration_s
        ):
            pending.leave(scheduler, tasks, shape)  # a service whose time ran out while it waited
            continue
        clock.series += last_row == NOBODY or not series.are_alike(task, tasks[last_row])
        last_row = task_row
        row = ledger.enrol(state, task.workload, scheduler.requests[shape], task.batch, task.deadline_s)
        pod = state.pods[row]
        pod.spread_group = task.spread_group
        pod.host_skew, pod.zone_skew = spreading.DEFAULT_HOST_SKEW, spreading.DEFAULT_ZONE_SKEW
        ledger.prepare(state, settings, row, clock.now_s)
        if options.right_size_requests:
            baselines.right_size(pod, state.workloads[task.workload], options)
        if task.moves_to != NOBODY and ledger.requests_fit(
            pod.requests, state.nodes[task.moves_to], options.columns
        ):
            task.node = task.moves_to
        task.moves_to = NOBODY
        if task.node == NOBODY and options.defers and task.batch and task_row >= clock.in_flight:
            task.node = _pass_gate(world, settings, options, row, task_row)
        elif task.node == NOBODY:
            task.node = _schedule(world, settings, options, row, shape)
        if task.node == NOBODY:
            for axis in (CPU, MEMORY):
                scheduler.shapes[shape].refused_requests[axis] = pod.requests[axis]
            if options.autoscales:
                clock.pause_s = clock.now_s
            ledger.release(state, row, clock.now_s)
            pending.park(scheduler, clock, task)
        else:
            start_pod(world, settings, row, task_row)
            world.truth.moved[clock.moved] = task_row
            clock.moved += 1
            pending.leave(scheduler, tasks, shape)


@inner_kernel
def _schedule(world: World, settings: Record, options: Record, row: int, shape: int) -> int:
    scheduler, clock = world.scheduler, world.clock[0]
    return kube_scheduler.choose_node(
        scheduler, world.truth, world.state, settings, options, clock, row, shape
    )


@inner_kernel
def _pass_gate(world: World, settings: Record, options: Record, row: int, task_row: int) -> int:
    """Return the node that the operator would release a deferred pod to, or NOBODY."""
    clock, scheduler, task = world.clock[0], world.scheduler, world.truth.tasks[task_row]
    shape = scheduler.shapes[task.shape]
    if not shape.first_released:
        found = 0
        for candidate in range(len(scheduler.views)):
            scheduler.matches[found].node = candidate
            found += scheduler.eligible[shape.selector, candidate]
        matches = scheduler.matches[:found]
        node = deferral.choose(world.state, settings, row, matches, scheduler.demand[0], clock.now_s)
        if not deferral.may_go(settings, clock, task_row, task.submit_s, node != NOBODY, clock.now_s):
            return NOBODY
        if node != NOBODY:
            return node
    node = _schedule(world, settings, options, row, task.shape)
    shape.first_released = node == NOBODY  # a gate cannot be put back
    return node


@inner_kernel
def start_pod(world: World, settings: Record, row: int, task_row: int) -> None:
    clock, truth = world.clock[0], world.truth
    task = truth.tasks[task_row]
    task.start_s = max(clock.now_s, task.restart_s)
    task.end_s = (clock.now_s if task.batch else task.submit_s) + task.duration_s
    ledger.bind(world.state, settings, row, task.node, clock.now_s)
    kube_scheduler.account(world.scheduler.views[task.node], world.state.pods[row], 1.0)
    series.forget(world.scheduler, task.node)
    contention.add_runner(truth, row, task_row, clock.now_s)
    heap.put(truth.ends, row, task.end_s, task_row)
    heap.put(truth.changes, task.node, clock.now_s, task.node)
    clock.started += 1
    clock.busy_s = clock.now_s


@inner_kernel
def stop_pod(world: World, task_row: int) -> None:
    """Make a running pod leave its node at this instant, unless it ends now anyway. Its work is lost."""
    task, now_s = world.truth.tasks[task_row], world.clock[0].now_s
    if now_s < task.end_s:
        world.truth.runners[task.runner].is_stopped = True
        heap.put(world.truth.ends, task.runner, now_s, task_row)
