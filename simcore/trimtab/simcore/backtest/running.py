"""A backtest from start to end: describe every job, forecast the later ones, and score them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from trimtab.scoring.errors import InputError
from trimtab.scoring.forecast.waits.examples import Outcomes, Target, outcomes_at
from trimtab.scoring.forecast.waits.models import Forecast
from trimtab.scoring.policy import Forecasting
from trimtab.scoring.resources import Floats
from trimtab.simcore.backtest.history import History
from trimtab.simcore.backtest.replay import replay
from trimtab.simcore.backtest.scores import Score, score
from trimtab.simcore.backtest.walk import Walk, walk

_PERIODS, _FEWEST_IN_A_PERIOD = 4, 50


class Result(NamedTuple):
    model: str
    target: Target
    walk: Walk
    outcomes: Outcomes
    overall: Score
    by_period: list[Score]


class Backtest(NamedTuple):
    names: Sequence[str]  # of the jobs that were forecast
    submit_s: Floats
    periods: list[slice]  # of those jobs, with about as many in each
    results: list[Result]  # for each model, each target


def backtest(
    history: History,
    from_s: float,
    policies: Sequence[Forecasting] = (Forecasting(),),
    targets: Sequence[Target] = (Target.WAIT,),
    progress: Callable[[float], None] = lambda share: None,
) -> Backtest:
    submit_s = history.jobs["submit_s"]
    first = int(np.searchsorted(submit_s, from_s))
    if first == len(submit_s):
        span = f"submissions run from {submit_s[0]:.0f} to {submit_s[-1]:.0f} on the trace's clock"
        raise InputError(f"no job was submitted from second {from_s:.0f} on; {span}")
    examples, firsts = replay(history)
    asked, cases = firsts[first:], list(product(policies, targets))
    last_s = max(np.nanmax(history.jobs[name], initial=-np.inf) for name in ("submit_s", "start_s", "end_s"))
    count = int(np.clip(len(asked) // _FEWEST_IN_A_PERIOD, 1, _PERIODS))
    periods = [slice(*ends) for ends in pairwise(len(asked) * step // count for step in range(count + 1))]

    results = []
    for done, (policy, target) in enumerate(cases):
        walked = walk(policy, target, examples, asked, partial(_tell, progress, done, len(cases)))
        outcomes = outcomes_at(examples.rows(asked), target, np.nextafter(last_s, np.inf))
        overall, *by_period = (
            score(
                target,
                Forecast(*(c[rows] for c in walked.forecast)),
                Outcomes._make(c[rows] for c in outcomes),
            )
            for rows in (slice(None), *periods)
        )
        results.append(Result(policy.model, target, walked, outcomes, overall, by_period))
    return Backtest(history.names[first:], submit_s[first:], periods, results)


def _tell(progress: Callable[[float], None], done: int, cases: int, share: float) -> None:
    progress((done + share) / cases)
