"""The simulator against an independent scorer, on the public traces."""

import importlib.util

import numpy as np
import pandas as pd
import pytest

from trimtab.simcore.metrics import measure
from trimtab.simcore.policies import load_policy
from trimtab.simcore.simulation import simulate
from trimtab.simcore.traces.folder import read_folder


@pytest.fixture(scope="module")
def judged(shared):
    spec = importlib.util.spec_from_file_location("scorer", shared / "tools/score_placement.py")
    scorer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scorer)

    def judge(name, policy, warmup_s=0):
        folder = shared / "data/traces" / name
        trace = read_folder(folder)
        run = simulate(trace, load_policy(policy), warmup_s=warmup_s)
        nodes = np.array([*trace.nodes.names, None])[run.node]
        rows = {"job_id": list(trace.pods.names), "start": run.start_s, "end": run.end_s, "node": nodes}
        theirs = scorer.score(folder, pd.DataFrame(rows), warmup_s)
        assert theirs["illegal_rows"] == 0
        assert theirs["peak_requested"] <= 1 + 1e-9
        return measure(run), theirs

    return judge


@pytest.mark.parametrize(("month", "policy"), [("08", "default"), ("09", "koordinator")])
def test_the_scorer_agrees_on_services(judged, month, policy):
    ours, theirs = judged(f"bitbrains-2013-{month}", policy, 777600)
    for name in ("overloaded_node_time", "excess_demand", "never_placed"):
        assert ours[name] == pytest.approx(theirs[name], rel=0.005)


@pytest.mark.parametrize("policy", ["stock", "default"])
def test_the_scorer_agrees_on_batch_work(judged, policy):
    ours, theirs = judged("mixed-batch", policy)
    assert theirs["worst_work_error_s"] < 0.01
    for name in ("makespan_s", "mean_job_time_s", "peak_cpu_demand", "cpu_demand_p99"):
        assert ours[name] == pytest.approx(theirs[name], rel=0.002)
