"""Write where and when each pod ran."""

import csv
import re
from pathlib import Path

import numpy as np

from trimtab.simcore.run import Run

_CHUNK_ROWS = 100_000
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)[=+\-@\t\r]")


def write_schedule(path: Path, run: Run) -> None:
    """One CSV row per simulated pod. Times have every digit, so that the schedule can be checked exactly."""
    names, simulated = run.trace.pods.names, np.flatnonzero(run.simulated)
    nodes = [_as_text(name) for name in run.trace.nodes.names]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("job_id", "submit", "start", "end", "node"))
        for first in range(0, len(simulated), _CHUNK_ROWS):
            rows = simulated[first : first + _CHUNK_ROWS]
            columns = (column[rows].tolist() for column in (run.submit_s, run.start_s, run.end_s, run.node))
            writer.writerows(
                (
                    _as_text(names[row]),
                    submit_s,
                    *((start_s, end_s, nodes[node]) if node >= 0 else ("", "", "")),
                )
                for row, submit_s, start_s, end_s, node in zip(rows.tolist(), *columns, strict=True)
            )


def _as_text(name: str) -> str:
    """Only a name that a spreadsheet would run is changed.

    >>> [_as_text(name) for name in ("web-1", "-7", "=1+1")]
    ['web-1', '-7', "'=1+1"]
    """
    return f"'{name}" if _FORMULA.match(name) else name
