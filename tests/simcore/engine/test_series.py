from dataclasses import replace

import numpy as np
import pytest

from trimtab.simcore.api import load_policy, open_trace, simulate

NEVER_S = 1e9


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("week,nodes=120,pods=8000", "default"),
        ("week,nodes=8,pods=4000", "fixed-pool"),
        ("slow-disk", "default"),
    ],
)
def test_measuring_nodes_once_for_like_pods_changes_no_decision(source, name):
    trace = open_trace(f"generated:{source}")

    def nodes(deadlines_s):
        return simulate(
            replace(trace, pods=replace(trace.pods, estimate_s=deadlines_s)), load_policy(name)
        ).node

    # Deadlines that are never reached leave demand as it is, but no two pods are then alike.
    count = len(trace.pods)
    np.testing.assert_array_equal(nodes(np.full(count, NEVER_S)), nodes(NEVER_S + np.arange(count)))
