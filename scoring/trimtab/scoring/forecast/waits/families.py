"""The three families of model. Each is a plain function from features and log outcomes to a `Model`."""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from threadpoolctl import threadpool_limits

from trimtab.scoring.forecast.waits import learners
from trimtab.scoring.forecast.waits.examples import Target
from trimtab.scoring.forecast.waits.features import Features
from trimtab.scoring.forecast.waits.models import LEAST_SPREAD, LEVELS, Model, scaled_hurdle
from trimtab.scoring.forecast.waits.trees import Trees, weighted_sum
from trimtab.scoring.resources import Bools, Floats

_BLOCKS, _HELD_OUT_EVERY = 60, 6


def fit(family: str, target: Target, features: Features, logs: Floats) -> Model:
    """At least a few dozen outcomes must lie past the hurdle."""
    with threadpool_limits(1):  # on shared cores, threads that spin cost far more than they gain
        model = FAMILIES[family](features, logs, logs > scaled_hurdle(target))
    return model._replace(family=family, target=target, basis=f"a {family} model of {len(logs):,} examples")


def _forest(features: Features, logs: Floats, past: Bools) -> Model:
    """One forest over all jobs. Its leaves also say how often their jobs waited, and how far off it was."""
    forest = learners.forest(features, logs)
    leaves, centre = forest.apply(features), learners.export_forest(forest)
    errors = logs - centre.score(features)
    gate, spread = (
        learners.export_forest(forest, leaves, values) for values in np.array([past, abs(errors)])
    )
    return Model(gate=gate, centre=centre, spread=spread, residuals=_residuals(errors, spread, features))


def _hurdle(features: Features, logs: Floats, past: Bools) -> Model:
    """A boosted classifier for whether a job waits, and a boosted regressor for how long if it does."""
    gate, centre = learners.boosted_odds(features, past), learners.boosted_mean(features[past], logs[past])
    return _two_stages(gate, centre, features, logs, past)


def _stacking(features: Features, logs: Floats, past: Bools) -> Model:
    """The same two stages, each a linear blend of boosting and a forest, weighed on jobs that neither saw."""
    gate = _stack(learners.boosted_odds, features, past)
    return _two_stages(gate, _stack(learners.boosted_mean, features[past], logs[past]), features, logs, past)


def _stack(boosted: Callable[..., Trees], features: Features, values: Floats | Bools) -> Trees:
    # Whole stretches of time are held out, because jobs that arrive together share their fate.
    held = np.arange(len(values)) * _BLOCKS // len(values) % _HELD_OUT_EVERY == 0
    forest = learners.export_forest(learners.forest(features[~held], 1.0 * values[~held]))
    members = boosted(features[~held], values[~held]), forest
    if np.ptp(1.0 * values[held]) == 0:
        return members[0]
    blender = LogisticRegression() if values.dtype == np.bool_ else LinearRegression(positive=True)
    blender.fit(np.column_stack([member.score(features[held]) for member in members]), values[held])
    return weighted_sum(np.ravel(blender.intercept_)[0], np.ravel(blender.coef_), members)


def _two_stages(gate: Trees, centre: Trees, features: Features, logs: Floats, past: Bools) -> Model:
    below, waited = learners.rough(features[~past], logs[~past], "absolute_error"), features[past]
    errors = logs[past] - centre.score(waited)
    spread = learners.rough(waited, abs(errors), "squared_error")
    residuals = _residuals(errors, spread, waited)
    return Model(gate=gate, below=below, centre=centre, spread=spread, residuals=residuals)


def _residuals(errors: Floats, spread: Trees, features: Features) -> Floats:
    return np.quantile(errors / np.maximum(LEAST_SPREAD, spread.score(features)), LEVELS)


FAMILIES = {"forest": _forest, "hurdle": _hurdle, "stacking": _stacking}  # the simplest first
