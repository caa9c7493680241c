"""Forecast job after job, refitting and calibrating along the way as a live cluster would."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trimtab.scoring.forecast.waits.calibration import Calibrator
from trimtab.scoring.forecast.waits.examples import Examples, Target, outcomes_at
from trimtab.scoring.forecast.waits.models import Forecast, predict
from trimtab.scoring.forecast.waits.retuning import RETUNE_EVERY, retune
from trimtab.scoring.forecast.waits.training import Trained, examples_until_refit, train
from trimtab.scoring.policy import Forecasting
from trimtab.scoring.resources import Floats, Ints


class Walk(NamedTuple):
    forecast: Forecast
    families: list[str]  # [job] of the model that was in use
    first_basis: str


def walk(
    policy: Forecasting, target: Target, examples: Examples, asked: Ints, progress: Callable[[float], None]
) -> Walk:
    """Forecast the examples in the ascending rows `asked`."""
    trained, done, refit_at, parts, families, first_basis = Trained(), 0, 0, [], [], ""
    while done < len(asked):
        row = int(asked[done])
        known, now_s = examples.rows(slice(row)), examples.at_s[row]
        if row >= refit_at:
            trained = train(policy, target, known, now_s, trained)
            refit_at, first_basis = (
                row + examples_until_refit(policy, row),
                first_basis or trained.model.basis,
            )
        until = int(np.searchsorted(asked, min(refit_at, row + RETUNE_EVERY)))
        parts.append(predict(retune(trained.model, known, now_s), examples.features[asked[done:until]]))
        families += [trained.model.family] * (until - done)
        done = until
        progress(done / len(asked))
    return Walk(_calibrated(target, np.concatenate(parts, axis=1), examples, asked), families, first_basis)


def _calibrated(target: Target, raw: Floats, examples: Examples, asked: Ints) -> Forecast:
    at_s, start_s, end_s = (times_s[asked] for times_s in examples[1:])
    outcomes, censored = (column[asked].tolist() for column in outcomes_at(examples, target, at_s[-1]))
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
