"""Forecast job after job, refitting and calibrating along the way as a live cluster would."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trimtab.scoring.forecast.waits.calibration import Calibrator
from trimtab.scoring.forecast.waits.examples import Examples, Target, outcomes_at
from trimtab.scoring.forecast.waits.models import Forecast, predict
from trimtab.scoring.forecast.waits.training import Trained, examples_until_refit, train
from trimtab.scoring.policy import Forecasting
from trimtab.scoring.resources import Ints


class Walk(NamedTuple):
    forecast: Forecast
    families: list[str]  # [job] of the model that was in use
    bases: list[str]  # what each model in turn rested on


def walk(
    policy: Forecasting, target: Target, examples: Examples, asked: Ints, progress: Callable[[float], None]
) -> Walk:
    """Forecast the examples in the ascending rows `asked`."""
    trained, done, parts, families, bases = Trained(), 0, [], [], []
    while done < len(asked):
        row = int(asked[done])
        trained = train(policy, target, examples.rows(slice(row)), examples.at_s[row], trained)
        until = int(np.searchsorted(asked, row + examples_until_refit(policy, row)))
        parts.append(predict(trained.model, examples.features[asked[done:until]]))
        families += [trained.model.family] * (until - done)
        bases.append(trained.model.basis)
        done = until
        progress(done / len(asked))
    return Walk(_calibrated(target, np.concatenate(parts, axis=1), examples, asked), families, bases)


def _calibrated(target: Target, raw: np.ndarray, examples: Examples, asked: Ints) -> Forecast:
    at_s, start_s, end_s = (times_s[asked] for times_s in examples[1:])
    outcomes, censored = (column[asked].tolist() for column in outcomes_at(examples, target, np.inf))
    closed_s = np.fmin(start_s, end_s) if target is Target.WAIT else end_s
    closings, closed = np.argsort(closed_s, kind="stable").tolist(), 0
    calibrator, adjusted = Calibrator(target), raw.copy()
    for job, now_s in enumerate(at_s.tolist()):
        while closed_s[other := closings[closed]] < now_s:
            calibrator.advance(closed_s[other])
            if censored[other]:
                calibrator.withdraw(other)
            else:
                calibrator.settle(other, outcomes[other])
            closed += 1
        calibrator.advance(now_s)
        _, p50, p90 = adjusted[:, job] = calibrator.adjust(Forecast(*raw[:, job]))
        calibrator.quote(job, now_s, float(p50), float(p90))
    return Forecast(*adjusted)
