import numpy as np
import pytest

from trimtab.simcore.api import InputError, Policy, load_policy, open_trace, simulate
from trimtab.simcore.sites.joining import joined
from trimtab.simcore.sites.sharing import NO_SHARING, figures_of, simulate_sites

LATE = (5000, 1, 1, 1)  # so that no log is cut short


def logs_of(folder, *sites):
    """A site is its processors, then its jobs as (submit, run, width, estimate)."""
    logs = {}
    for name, (processors, *jobs) in zip("abc", sites, strict=False):
        lines = [
            f"{number} {submit} -1 {run} {width} -1 -1 {width} {estimate} -1 1 1 1 -1 1 -1 -1 -1\n"
            for number, (submit, run, width, estimate) in enumerate([*jobs, LATE], 1)
        ]
        (folder / f"{name}.swf").write_text(f"; MaxProcs: {processors}\n" + "".join(lines))
        logs[name] = open_trace(folder / f"{name}.swf")
    return logs


def placed(logs, policy, copies):
    run = simulate_sites(joined(logs, policy), policy, copies)
    return dict(zip(run.trace.pods.names, zip(run.node, run.start_s, strict=True), strict=True))


def policy_of(discipline="easy", shreds=False, share=0.0):
    queue = {"discipline": discipline, "shredSweeps": shreds}
    return Policy.parse({"queue": queue, "simulation": {"sweepShare": share}}, "test")


def random_logs(folder):
    random, sites = np.random.default_rng(0), []
    for processors in (4, 8, 6):
        submit, run = np.r_[0, np.sort(random.integers(0, 90, 59))] * 10, random.integers(1, 6, 60) * 10
        width, estimate = random.integers(1, processors + 1, 60), run * random.integers(1, 4, 60)
        sites.append((processors, *zip(submit, run, width, estimate, strict=True)))
    return logs_of(folder, *sites)


def test_a_second_copy_makes_up_for_a_misleading_estimate(tmp_path):
    logs = logs_of(tmp_path, (4, (0, 100, 4, 100), (5, 10, 4, 10)), (4, (0, 20, 4, 900)))
    assert placed(logs, policy_of(), 1)["a/2"] == (0, 100)
    assert placed(logs, policy_of(), 2)["a/2"] == (1, 20)


def test_a_tie_goes_to_the_lowest_site_that_is_large_enough(tmp_path):
    logs = logs_of(tmp_path, (2, (0, 1, 1, 1)), (4, (0, 1, 1, 1)), (4, (0, 1, 1, 1), (9, 5, 3, 5)))
    assert placed(logs, policy_of(), 3)["c/2"] == (1, 9)


@pytest.mark.parametrize("discipline", ["easy", "conservative"])
def test_a_withdrawn_copy_frees_its_reservation_at_once(tmp_path, discipline):
    first = (4, (0, 100, 3, 100), (1, 50, 4, 50), (2, 500, 1, 500))
    jobs = placed(logs_of(tmp_path, first, (4, (0, 20, 4, 900))), policy_of(discipline), 2)
    assert (jobs["a/2"], jobs["a/3"]) == ((1, 20), (0, 20))


def test_the_copies_of_a_sweep_draw_on_one_pool(tmp_path):
    policy = policy_of(shreds=True, share=1.0)
    busy = (0, 900, 1, 900)
    jobs = placed(logs_of(tmp_path, (4, *[busy] * 4, (1, 10, 4, 10)), (4, busy)), policy, 2)
    assert sorted(jobs[f"a/5-{task}"] for task in range(4)) == [(1, 1), (1, 1), (1, 1), (1, 11)]
    jobs = placed(logs_of(tmp_path, (3, busy, (1, 10, 3, 10)), (3, busy, busy, busy)), policy, 2)
    assert sorted(jobs[f"a/2-{task}"] for task in range(3)) == [(1, 1), (1, 1), (1, 11)]
    short = (0, 5, 1, 5)
    jobs = placed(logs_of(tmp_path, (3, busy, busy, short, (9, 10, 3, 10)), (3, busy)), policy, 2)
    assert sorted(jobs[f"a/4-{task}"] for task in range(3)) == [(0, 9), (1, 9), (1, 9)]


@pytest.mark.parametrize("policy", [policy_of(), policy_of("conservative"), policy_of("easy", True, 0.5)])
def test_without_sharing_each_site_runs_as_it_does_alone(tmp_path, policy):
    logs = random_logs(tmp_path)
    run = simulate_sites(joined(logs, policy), policy, NO_SHARING)
    alone = np.concatenate([simulate(log, policy).start_s for log in logs.values()])
    assert run.start_s.tolist() == alone.tolist()


@pytest.mark.parametrize("discipline", ["easy", "conservative", "selective"])
@pytest.mark.parametrize("shreds", [False, True])
@pytest.mark.parametrize("copies", [1, 2, 9])
def test_every_task_runs_and_no_site_is_overfilled(tmp_path, discipline, shreds, copies):
    policy = policy_of(discipline, shreds, 0.5)
    run = simulate_sites(joined(random_logs(tmp_path), policy), policy, copies)
    assert (run.start_s >= run.submit_s).all()
    beside = (run.node == run.node[:, None]) & (run.start_s <= run.start_s[:, None])
    held = (beside & (run.start_s[:, None] < run.end_s)) @ run.trace.pods.requests[:, 0]
    assert (held <= np.array([4, 8, 6])[run.node]).all()
    figures = figures_of(run)
    assert figures["sweeps"]["jobs"] + figures["not sweeps"]["jobs"] == figures["all"]["jobs"] == 183


def test_logs_begin_together_and_end_with_the_shortest(tmp_path):
    logs = logs_of(tmp_path, (2, (0, 1, 1, 1)), (2, (4000, 1, 1, 1)))
    trace = joined(logs, policy_of())
    assert (trace.pods.names, trace.pods.submit_s.tolist()) == (["a/1", "b/1", "b/2"], [0, 0, 1000])
    assert "left out 1 job " in trace.notes[0]


def test_only_several_logs_make_sites(tmp_path):
    logs = logs_of(tmp_path, (2,))
    with pytest.raises(InputError, match="between 2 and"):
        joined(logs, load_policy("easy"))
    with pytest.raises(InputError, match="b: a site is an SWF log"):
        joined(logs | {"b": open_trace("generated:batch")}, load_policy("easy"))
