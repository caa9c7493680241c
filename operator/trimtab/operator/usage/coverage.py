"""Says which nodes and axes a sample covers, so that a gap shows in the Policy's status."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from trimtab.operator.usage.source import Sample
from trimtab.scoring.resources import AXES, AXIS_COUNT, Bools

_EXAMPLES = 5


@dataclass(frozen=True)
class Coverage:
    node_names: list[str]
    measured: Bools  # [node, axis]
    failures: Mapping[str, str]  # query name to cause

    def unmeasured(self, axis: int) -> list[str]:
        return [self.node_names[row] for row in np.flatnonzero(~self.measured[:, axis])]

    def status(self) -> dict[str, Any]:
        """A summary that stays small in any cluster, and the same while coverage is."""
        return {
            "nodes": len(self.node_names),
            "measuredNodes": dict(zip(AXES, self.measured.sum(axis=0).tolist(), strict=True)),
            "unmeasuredExamples": {name: self.unmeasured(axis)[:_EXAMPLES] for axis, name in enumerate(AXES)},
            "failingQueries": [{"name": name, "cause": why} for name, why in sorted(self.failures.items())],
        }


def measure_coverage(sample: Sample, node_names: Iterable[str]) -> Coverage:
    names = sorted(node_names)
    row_of = {name: row for row, name in enumerate(sample.node_names)}
    known = np.vstack([np.isfinite(sample.node_usage), np.zeros(AXIS_COUNT, dtype=bool)])
    return Coverage(names, known[[row_of.get(name, -1) for name in names]], sample.failures)
