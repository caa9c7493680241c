import csv
from pathlib import Path

import numpy as np
import pytest


def forecasts(trimtab, lines, *options):
    Path("log.csv").write_text("\n".join(lines))
    answer = trimtab("forecast", "iterations", "log.csv", "--out", "out.csv", *options)
    assert answer.status == 0, answer.err
    return list(csv.DictReader(Path("out.csv").read_text().splitlines())), answer


def test_a_forecast_never_depends_on_later_lines(trimtab):
    lines = ["iteration,seconds,loss", *(f"{i},{1 + i % 3},{1 / i}" for i in range(1, 61))]
    whole, _ = forecasts(trimtab, lines, "--total", 60, "--plot", "plot.html")
    assert forecasts(trimtab, lines[:31], "--total", 60)[0] == whole[:30]
    assert list(whole[0])[:3] == ["iteration", "next_s", "remaining_s"]
    assert float(whole[29]["remaining_s"]) == pytest.approx(60, rel=0.1)
    assert Path("plot.html").read_text().count("<img") == 2


def test_every_line_gets_a_row_that_says_what_became_of_it(trimtab):
    lines = ["iteration,seconds,phase", "1,2,a", "3,2,a", "3,2,a", "2,2,a", "4,nan,a", "5,inf,a", "6,2,a"]
    rows, answer = forecasts(trimtab, lines, "--model", "last")
    outcomes = ["learned", "learned", "duplicate", "late", "invalid", "invalid", "learned"]
    assert [row["outcome"] for row in rows] == outcomes
    assert {(row["next_s"], row["remaining_s"]) for row in rows} == {("2", "")}
    assert "--total" in answer.err and "column phase" in answer.err


def test_an_earlier_run_gives_the_count(trimtab):
    Path("old.csv").write_text("iteration,seconds\n1,2\n2,2\n3,2\n4,2\n")
    rows, _ = forecasts(trimtab, ["iteration,seconds", "1,2"], "--earlier", "old.csv")
    assert float(rows[0]["remaining_s"]) == pytest.approx(6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [(("--out", "log.csv"), "one of the logs"), (("--out", "out.csv", "--model", "best"), "choose from")],
)
def test_a_wrong_option_is_named(trimtab, options, cause):
    Path("log.csv").write_text("iteration,seconds\n1,2\n")
    answer = trimtab("forecast", "iterations", "log.csv", *options)
    assert answer.status == 2 and cause in answer.err


def test_the_slow_tenth_step_of_shampoo_is_learned(trimtab, shared):
    lines = (shared / "data" / "iterations" / "nanogpt-shampoo.csv").read_text().splitlines()[:1001]
    guesses_s = np.array([float(row["next_s"]) for row in forecasts(trimtab, lines)[0]])
    times_s = np.array([float(line.split(",")[1]) for line in lines[1:]])
    assert np.abs(guesses_s[:-1] / times_s[1:] - 1).mean() < 0.15


def test_the_count_of_a_chain_is_its_length(trimtab):
    Path("edges.txt").write_text("".join(f"{i} {i + 1}\n" for i in range(9)))
    assert trimtab("forecast", "count", "components", "edges.txt", "--json").json["iterations"] == 10
    answer = trimtab("forecast", "count", "components", "edges.txt", "--limit", 5)
    assert answer.status == 1 and "More than 5" in answer.out
