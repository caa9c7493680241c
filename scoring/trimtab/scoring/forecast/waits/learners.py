"""The two scikit-learn learners that all families are built from, each with one set of settings."""

from typing import Any

import numpy as np
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)

from trimtab.scoring.forecast.waits.features import Features
from trimtab.scoring.forecast.waits.trees import Trees, nodes_of, trees_of
from trimtab.scoring.resources import Bools, Floats

_BOOSTING = {"max_bins": 31, "max_features": 0.3, "min_samples_leaf": 30, "early_stopping": False}
_ROUNDS, _ROUGH_ROUNDS = 50, 16
_LEARNING_RATE = 0.14
_FOREST = {"n_estimators": 40, "max_features": 0.2, "min_samples_leaf": 5}
_ROWS_PER_TREE = 8000


def boosted_odds(features: Features, labels: Bools) -> Trees:
    """The log of the odds of a true label."""
    if labels.all() or not labels.any():
        return trees_of(np.log((labels.sum() + 0.5) / ((~labels).sum() + 0.5)))
    learner = HistGradientBoostingClassifier(
        learning_rate=_LEARNING_RATE, max_iter=_ROUNDS, random_state=0, **_BOOSTING
    )
    return export_boosting(learner.fit(features, labels))


def boosted_mean(features: Features, values: Floats) -> Trees:
    learner = HistGradientBoostingRegressor(
        learning_rate=_LEARNING_RATE, max_iter=_ROUNDS, random_state=0, **_BOOSTING
    )
    return export_boosting(learner.fit(features, values))


def rough(features: Features, values: Floats, loss: str) -> Trees:
    """A quick fit, for the parts of a model that matter less."""
    if not len(values) or np.ptp(values) == 0:
        return trees_of(values.max(initial=0))
    learner = HistGradientBoostingRegressor(
        loss, learning_rate=0.25, max_iter=_ROUGH_ROUNDS, max_leaf_nodes=16, random_state=0, **_BOOSTING
    )
    step = 1 + len(values) // _ROWS_PER_TREE
    return export_boosting(learner.fit(features[::step], values[::step]))


def forest(features: Features, values: Floats) -> Any:
    rows = min(_ROWS_PER_TREE, len(values))
    return RandomForestRegressor(max_samples=rows, random_state=0, **_FOREST).fit(features, values)


def export_boosting(learner: Any) -> Trees:
    """scikit-learn has no public view of these trees, so a test holds the export to its own predictions."""
    fields = ("num_threshold", "value", "feature_idx", "left", "right")
    trees = [nodes_of(*(tree.nodes[name] for name in fields)) for (tree,) in learner._predictors]
    return trees_of(learner._baseline_prediction.item(), trees)


def export_forest(learner: Any, leaves: Any = None, values: Floats | None = None) -> Trees:
    """Given the `leaves` that `apply` finds for some rows, each leaf holds the mean of their `values`."""
    trees = []
    for index, tree in enumerate(member.tree_ for member in learner.estimators_):
        means = tree.value[:, 0, 0]
        if values is not None:
            totals, counts = (np.bincount(leaves[:, index], by, tree.node_count) for by in (values, None))
            means = totals / np.maximum(1, counts)
        share = means / len(learner.estimators_)
        trees.append(nodes_of(tree.threshold, share, tree.feature, tree.children_left, tree.children_right))
    return trees_of(0.0, trees)
