import numpy as np
import pytest


@pytest.fixture
def log(tmp_path):
    random = np.random.default_rng(0)
    lines = [
        f"{job} {300 * job} -1 {run} {width} -1 -1 {width} {3 * run} -1 1 {job % 5} -1 -1 -1 -1 -1 -1\n"
        for job, (run, width) in enumerate(random.integers(1, (1000, 17), (200, 2)))
    ]
    (tmp_path / "jobs.swf").write_text("".join(lines))
    return ("jobs.swf", "--processors", 16)


def test_simulate_shows_queue_figures_by_category(trimtab, log):
    answer = trimtab("simulate", *log, "--policy", "fcfs", "--json").json
    assert answer["metrics"]["unfair_share"] == 0 and answer["metrics"]["mean_bounded_slowdown"] > 1
    assert answer["categories"]["narrow"]["jobs"] + answer["categories"]["wide"]["jobs"] == 200
    assert "poorly estimated" in trimtab("simulate", *log).out


def test_a_comparison_with_nothing_random_runs_once_and_still_takes_sides(trimtab, log):
    arguments = ("compare", *log, "--policy", "fcfs", "--policy", "easy", "--workers", 1)
    out = trimtab(*arguments).out
    assert "ran once" in out and "±" not in out
    assert next(line for line in out.splitlines() if "slowdown, mean" in line).split()[-1] == "better"
    assert len(trimtab(*arguments, "--json").json["samples"]["easy"]["mean_wait_s"]) == 1


def test_validate_fails_a_queue_policy_that_raises_slowdown(trimtab, log):
    answer = trimtab("validate", *log, "--current", "easy", "--candidate", "fcfs", "--workers", 1, "--json")
    assert answer.status == 1 and "mean_bounded_slowdown" in answer.json["regressed"]


def test_tune_searches_the_queue_for_a_lower_slowdown(trimtab, log):
    answer = trimtab("tune", *log, "--policy", "easy", "--trials", 4, "--workers", 1, "--json").json
    assert answer["objective"] == "mean_bounded_slowdown"
    assert len({attempt["score"] for attempt in answer["attempts"]}) > 1


def test_options_for_logs_are_checked(trimtab, log):
    assert "--processors N" in trimtab("simulate", log[0]).err
    assert "--default-estimate: 'soon'" in trimtab("simulate", *log, "--default-estimate", "soon").err
    assert trimtab("simulate", "--processors", 4).status == 2
