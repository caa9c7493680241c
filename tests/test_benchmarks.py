"""The benchmarks that reach into the operator still run, on a small queue. Their times are not judged."""

import asyncio
import gc

import pytest

from benchmarks import live_forecasts, live_pass


@pytest.fixture(autouse=True)
def small_queue(monkeypatch):
    monkeypatch.setattr(live_pass, "NODES", 10)
    monkeypatch.setattr(live_pass, "JOBS", 20)
    yield
    gc.unfreeze()


def test_a_pass_is_timed_against_its_decision(capsys):
    asyncio.run(live_pass.measure("default"))
    assert "the planner alone" in capsys.readouterr().out


def test_forecasts_are_timed_with_a_fitted_model(capsys, monkeypatch):
    monkeypatch.setattr(live_forecasts, "EXAMPLES", 2000)
    asyncio.run(live_forecasts.measure())
    assert "by a hurdle model" in capsys.readouterr().out
