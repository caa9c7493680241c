"""Parts of a trace: its past, or fewer of its nodes."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from trimtab.scoring.errors import InputError
from trimtab.scoring.resources import Ints
from trimtab.simcore.traces.eligibility import PINNED
from trimtab.simcore.traces.model import NONE, Coded, JobLog, Nodes, Pods, Trace, Usage

_Table = TypeVar("_Table", Nodes, Pods, JobLog)


def before(trace: Trace, end_s: float) -> Trace:
    """The pods submitted and the usage recorded before `end_s`. Services stop there; batch pods finish."""
    pods = rows_of(trace.pods, np.flatnonzero(trace.pods.submit_s < end_s))
    duration_s = np.where(pods.is_batch, pods.duration_s, np.minimum(pods.duration_s, end_s - pods.submit_s))
    usage, kept = trace.usage, np.flatnonzero(trace.usage.time_s < end_s)
    return replace(
        trace,
        pods=replace(pods, duration_s=duration_s),
        usage=Usage(np.searchsorted(kept, usage.offsets), usage.time_s[kept], usage.demand[kept]),
        predecessors=trace.predecessors[np.isin(trace.predecessors, pods.job.codes).all(axis=1)],
        log=trace.log and rows_of(trace.log, np.flatnonzero(trace.log.submit_s < end_s)),
    )


def with_nodes(trace: Trace, count: int) -> Trace:
    """Keep nodes from all along the list, so that the mix stays. Pods pinned to the others go with them."""
    total, pods = len(trace.nodes), trace.pods
    if not 1 <= count <= total:
        raise InputError(f"cannot keep {count:,} nodes of a trace that has {total:,}")
    kept = ((np.arange(count) + 0.5) * total / count).astype(np.int64)
    new_row = np.full(total + 1, NONE, np.int32)
    new_row[kept] = np.arange(count)
    recorded_node = new_row[pods.recorded_node]
    is_pinned = np.array([*(PINNED in selector for selector in pods.selector.values), False])
    gone = is_pinned[pods.selector.codes] & (recorded_node == NONE)
    note = f"kept {count:,} of {total:,} nodes"
    if gone.any():
        note += f", and left out {gone.sum():,} pods that stay on the others"
    pods = rows_of(replace(pods, recorded_node=recorded_node), np.flatnonzero(~gone))
    faults = trace.faults[(trace.faults["node"] == NONE) | np.isin(trace.faults["node"], kept)]
    faults["node"] = new_row[faults["node"]]
    return replace(
        trace, nodes=rows_of(trace.nodes, kept), pods=pods, faults=faults, notes=(*trace.notes, note)
    )


def rows_of(table: _Table, rows: Ints) -> _Table:
    def taken(column: Any) -> Any:
        if isinstance(column, Coded):
            return Coded(column.codes[rows], column.values)
        return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows.tolist()]

    return replace(table, **{name: taken(column) for name, column in vars(table).items()})
