"""Run times learned by name."""

import json

import pytest

from trimtab.scoring.errors import InputError
from trimtab.scoring.forecast.run_times import RunTimes
from trimtab.scoring.policy.queue import Estimates


@pytest.fixture
def times():
    learned = RunTimes()
    for run_s in (100, 401):
        learned.learn("etl", "ann", 3600, 2, run_s)
    return RunTimes.from_json(json.loads(json.dumps(learned.to_json())))


@pytest.mark.parametrize(("source", "expected_s"), [("declared", 3600), ("recent", 250), ("learned", 200)])
def test_each_source_gives_its_estimate_after_a_restart(times, source, expected_s):
    assert times.estimate_s(Estimates(source=source), "etl", "ann", 3600, 2) == expected_s


def test_a_new_workload_takes_its_users_history_up_to_its_limit(times):
    assert times.estimate_s(Estimates(), "new", "ann", None, 1) == 200
    assert times.estimate_s(Estimates(source="learned"), "new", "ann", 60, 1) == 60
    assert times.estimate_s(Estimates(), "new", "bob", None, 1) is None


@pytest.mark.parametrize("data", [None, {"version": 2}, {"version": 1, "histories": [["k", 1, "nan", 1, 1]]}])
def test_damaged_state_is_refused(data):
    with pytest.raises(InputError, match="stored run times"):
        RunTimes.from_json(data)
