"""Measures each node once for a series of like pods, which are placed one after another at one instant.

Between two of them nothing changes but the node that took the first. So no decision differs from the
operator's, which measures every node afresh.
"""

from trimtab.scoring.kernels.jit import Record, inner_kernel
from trimtab.simcore.engine.world import NOBODY, Scheduler


@inner_kernel
def are_alike(task: Record, other: Record) -> bool:
    """Whether two pods have the same demand."""
    is_same_kind = task.workload == other.workload and task.batch == other.batch
    return bool(is_same_kind and task.shape == other.shape and task.deadline_s == other.deadline_s)


@inner_kernel
def recall(scheduler: Scheduler, clock: Record, count: int) -> None:
    """Fill in those of the first `count` matches whose nodes this series has measured."""
    for place in range(count):
        node = scheduler.matches[place].node
        if scheduler.measured_in[node] == clock.series:
            scheduler.matches[place] = scheduler.measured[node]


@inner_kernel
def keep(scheduler: Scheduler, clock: Record, count: int) -> None:
    """Keep the first `count` matches, which have just been ranked, for the rest of the series."""
    for place in range(count):
        match = scheduler.matches[place]
        if not match.is_recalled:
            match.is_recalled = True
            scheduler.measured[match.node], scheduler.measured_in[match.node] = match, clock.series
        match.is_recalled = False


@inner_kernel
def forget(scheduler: Scheduler, node: int) -> None:
    scheduler.measured_in[node] = NOBODY
