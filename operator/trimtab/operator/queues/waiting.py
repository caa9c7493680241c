"""What a pass knows of each Job that waits: one row."""

from typing import Any

from trimtab.operator.queues.entries import Ask, Entry
from trimtab.operator.queues.sweeps.rules import task_estimate_s
from trimtab.scoring.jit import record
from trimtab.scoring.state import MAX_COUNTED

WAITING = record(
    used="?",
    entry="O",
    ask="O",  # as it was when the row was written
    queue="i8",  # the hash of its name
    workload="i8",  # likewise
    pods="i8",
    requests=("f8", MAX_COUNTED),
    submit_s="f8",
    arrival="i8",
    priority="i8",
    estimate_s="f8",  # of one task, for a sweep
    is_sweep="?",
)

ALREADY_ADMITTED = 2**32  # above every PriorityClass


def fields_of(entry: Entry, ask: Ask, pods: int, priority: int, by_task: bool = False) -> tuple[Any, ...]:
    """Those of `WAITING` after `used`."""
    estimate_s = task_estimate_s(entry) if by_task else entry.estimate_s
    names = (hash(entry.queue), hash(ask.lineage.workload))
    turn = (entry.in_line_since_s, entry.arrival, priority)
    return entry, ask, *names, pods, ask.requests, *turn, estimate_s, by_task
