"""How good forecasts turned out to be."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from trimtab.scoring.forecast.waits.examples import Outcomes, Target
from trimtab.scoring.forecast.waits.models import Forecast, pinball
from trimtab.scoring.resources import Bools, Floats


class Score(NamedTuple):
    """NaN where no job can tell."""

    jobs: int
    log_error: float  # the mean distance of the p50 from the outcome, on the target's log scale
    auc: float  # of the chance of passing the hurdle
    coverage: float  # the share within the p90
    width: float  # the median of p90 less p50
    pinball: float  # of the p90, on the log scale


def score(target: Target, forecast: Forecast, outcomes: Outcomes) -> Score:
    """A job that never got its outcome counts wherever it had already waited too long to leave doubt."""
    values, known = outcomes.values, ~outcomes.censored
    logs, p50, p90 = (target.scaled(column[known]) for column in (values, forecast.p50, forecast.p90))
    past, missed = values > target.hurdle, values > forecast.p90
    return Score(
        jobs=len(values),
        log_error=_mean(abs(p50 - logs)),
        auc=_auc(forecast.p_wait[known | past], past[known | past]),
        coverage=_mean(~missed[known | missed]),
        width=float(np.median(forecast.p90 - forecast.p50)),
        pinball=pinball(p90, logs, 0.9) if known.any() else np.nan,
    )


def _mean(values: Floats | Bools) -> float:
    return float(values.mean()) if len(values) else np.nan


def _auc(chances: Floats, happened: Bools) -> float:
    """
    >>> _auc(np.array([0.1, 0.4, 0.4, 0.9]), np.array([False, False, True, True]))
    0.875
    """
    if happened.all() or not happened.any():
        return np.nan
    return float((rankdata(chances)[happened].mean() - (happened.sum() + 1) / 2) / (~happened).sum())
