"""The live forecaster without an API server, and a history to start it from."""

import time

import numpy as np

from trimtab.operator.forecasts.forecaster import Forecaster
from trimtab.operator.forecasts.history import EXAMPLE, History
from trimtab.operator.runtime.metrics import Metrics
from trimtab.scoring.forecast.waits.features import NAMES


def forecaster_of(queued, folder=None):
    queued.metrics = Metrics()
    return Forecaster(queued.cluster, queued.planner, queued.writer, queued.metrics, folder)


def halving_history(count=600, now_s=None):
    """Two jobs in five started at once, and the others after about half of the plan's time."""
    now_s = now_s or time.time()
    random, rows = np.random.default_rng(0), np.zeros(count, EXAMPLE)
    plan_s = np.exp(random.uniform(6, 10, count)) * (random.random(count) < 0.6)
    rows["key"], rows["is_first"], rows["width"], rows["limit_s"] = range(count), True, 1, 60
    rows["submit_s"] = rows["at_s"] = now_s - 4e5 - 1000 * np.arange(count, 0, -1)
    rows["start_s"] = rows["at_s"] + plan_s * random.uniform(0.35, 0.65, count)
    rows["end_s"] = rows["start_s"] + 60
    features = np.zeros((count, len(NAMES)), np.float32)
    for name in ("plan_s", "alone_s", "in_turn_s", "rehearsed_s"):
        features[:, NAMES.index(name)] = plan_s
    return History(rows, features, now_s)
