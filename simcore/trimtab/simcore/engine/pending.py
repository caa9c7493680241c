"""Pods that wait for a node: highest priority first, then oldest first, and one that fits may overtake.

They wait in lines by shape, and a line is tried again only if room has appeared that suits it. A backlog
therefore costs time by the number of its shapes, and not by its length.
"""

from trimtab.scoring import heap, ledger
from trimtab.scoring.jit import Record, Records, inner_kernel
from trimtab.scoring.state import ClusterState
from trimtab.simcore.engine.world import NOBODY, Scheduler


@inner_kernel
def join(scheduler: Scheduler, tasks: Records, task_row: int) -> None:
    shape = scheduler.shapes[tasks[task_row].shape]
    tasks[task_row].next_waiting = NOBODY
    if shape.first == NOBODY:
        shape.first = task_row
        heap.put(scheduler.turns, tasks[task_row].shape, -float(shape.priority), task_row)
    else:
        tasks[shape.last].next_waiting = task_row
    shape.last = task_row


@inner_kernel
def leave(scheduler: Scheduler, tasks: Records, shape_row: int) -> None:
    """Take the first pod off its line, and give the next one a turn."""
    shape = scheduler.shapes[shape_row]
    shape.first = tasks[shape.first].next_waiting
    if shape.first != NOBODY:
        heap.put(scheduler.turns, shape_row, -float(shape.priority), shape.first)


@inner_kernel
def park(scheduler: Scheduler, clock: Record, shape_row: int) -> None:
    scheduler.parked[clock.parked] = shape_row
    clock.parked += 1


@inner_kernel
def note_room(scheduler: Scheduler, clock: Record, node: int) -> None:
    if clock.parked and not scheduler.views[node].changed:
        scheduler.views[node].changed = True
        scheduler.changed_nodes[clock.changed_nodes] = node
        clock.changed_nodes += 1


@inner_kernel
def wake(scheduler: Scheduler, state: ClusterState, options: Record, clock: Record, everyone: bool) -> None:
    """Give a turn to the parked lines that could use the room which has appeared."""
    if clock.changed_nodes == 0 and not everyone:
        return
    parked, clock.parked = clock.parked, 0
    for place in range(parked):
        shape_row = scheduler.parked[place]
        shape = scheduler.shapes[shape_row]
        hopeful = everyone or options.right_size_requests
        for index in range(clock.changed_nodes):
            node = scheduler.changed_nodes[index]
            hopeful = hopeful or (
                scheduler.eligible[shape.selector, node]
                and ledger.requests_fit(scheduler.requests[shape_row], state.nodes[node], options.columns)
            )
        if hopeful:
            heap.put(scheduler.turns, shape_row, -float(shape.priority), shape.first)
        else:
            park(scheduler, clock, shape_row)
    for index in range(clock.changed_nodes):
        scheduler.views[scheduler.changed_nodes[index]].changed = False
    clock.changed_nodes = 0
