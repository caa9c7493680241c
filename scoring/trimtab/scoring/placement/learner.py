"""River's side of the classifier: learn from labelled placements, then export the arrays that kernels score."""

import math
from typing import Annotated, Any

import msgspec
import numpy as np
from river import drift, naive_bayes, proba

from trimtab.scoring.errors import InputError
from trimtab.scoring.state import FEATURES, ClusterState

MOST_EXAMPLES = 20_000.0  # beyond this, old examples count half
KEPT_AFTER_DRIFT = 0.2
RECORD_MEMORY = 100.0  # the record fades over this much squared error, so quiet times do not erase it
PROOF_DEVIATIONS = 2.0
FULL_WEIGHT_SKILL = 0.25

_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class _Class(msgspec.Struct):
    count: _Amount
    means: dict[str, _Amount]
    variances: dict[str, _Amount]


class _Record(msgspec.Struct, rename="camel"):
    """Squared errors of predictions made before their outcomes, against those of projected load alone."""

    gain: Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)] = 0.0
    gain_squares: _Amount = 0.0
    reference_error: _Amount = 0.0

    def add(self, error: float, reference_error: float) -> None:
        kept = math.exp(-(error + reference_error) / RECORD_MEMORY)
        self.gain = kept * self.gain + reference_error - error
        self.gain_squares = kept**2 * self.gain_squares + (reference_error - error) ** 2
        self.reference_error = kept * self.reference_error + reference_error

    @property
    def earned_weight(self) -> float:
        """From 0 to 1. Only the part of the gain that luck cannot explain counts."""
        proven = self.gain - PROOF_DEVIATIONS * math.sqrt(self.gain_squares)
        return min(1.0, proven / (FULL_WEIGHT_SKILL * self.reference_error)) if proven > 0 else 0.0


class _Snapshot(msgspec.Struct):
    classes: tuple[_Class, _Class]  # healthy, overloaded
    record: _Record


class Learner:
    def __init__(self) -> None:
        self.bayes: Any = naive_bayes.GaussianNB()  # type: ignore[no-untyped-call]
        self.drifts = 0
        self._errors: Any = drift.ADWIN()
        self._record = _Record()

    def teach(self, state: ClusterState) -> int:
        """Learn from the labelled placements that wait in `state`, and say how many there were."""
        model = state.model[0]
        examples = state.examples[: model["examples"]]
        columns = (examples[name].tolist() for name in ("features", "overloaded", "chance", "chance_by_load"))
        for features, overloaded, chance, chance_by_load in zip(*columns, strict=True):
            self._record.add((chance - overloaded) ** 2, (chance_by_load - overloaded) ** 2)
            self._forget_if_drifting(wrong=(chance > 0.5) != overloaded)
            self.bayes.learn_one(dict(zip(FEATURES, features, strict=True)), overloaded)
        if self.bayes.class_counts.total() > MOST_EXAMPLES:
            self._rebuild(self._classes(), kept=0.5)
        model["examples"], model["due"] = 0, False
        self._export(state)
        return len(examples)

    def snapshot(self) -> Any:
        """Plain numbers, fit for JSON."""
        return msgspec.to_builtins(_Snapshot(self._classes(), self._record))

    def restore(self, snapshot: Any, state: ClusterState) -> None:
        """Raises `InputError`, and changes nothing, if the snapshot is damaged."""
        try:
            stored = msgspec.convert(snapshot, _Snapshot)
        except msgspec.ValidationError as error:
            raise InputError(f"the classifier's numbers are damaged: {error}") from None
        self._rebuild(stored.classes, kept=1.0)
        self._record = stored.record
        self._export(state)

    def _forget_if_drifting(self, wrong: bool) -> None:
        before = self._errors.estimation
        self._errors.update(int(wrong))
        if self._errors.drift_detected and self._errors.estimation > before:
            self.drifts += 1
            self._rebuild(self._classes(), KEPT_AFTER_DRIFT)

    def _classes(self) -> tuple[_Class, _Class]:
        def numbers(overloaded: bool) -> _Class:
            gaussians = self.bayes.gaussians.get(overloaded, {})  # indexing would create the class
            means = {name: gaussian.mu for name, gaussian in gaussians.items()}
            variances = {name: gaussian.sigma**2 for name, gaussian in gaussians.items()}
            return _Class(float(self.bayes.class_counts[overloaded]), means, variances)

        return numbers(False), numbers(True)

    def _rebuild(self, classes: tuple[_Class, _Class], kept: float) -> None:
        """River cannot forget or load numbers, so this uses its private constructor. The version is pinned."""
        self.bayes = self.bayes.clone()
        for overloaded, stored in zip((False, True), classes, strict=True):
            for name in FEATURES if stored.count else ():
                self.bayes.class_counts[overloaded] = count = kept * stored.count
                mean, variance = stored.means.get(name, 0.0), stored.variances.get(name, 0.0)
                self.bayes.gaussians[overloaded][name] = proba.Gaussian._from_state(count, mean, variance, 0)

    def _export(self, state: ClusterState) -> None:
        model, classes = state.model[0], self._classes()
        model["count"] = [stored.count for stored in classes]
        model["mean"] = np.array([[stored.means.get(name, 0.0) for name in FEATURES] for stored in classes])
        model["variance"] = np.array(
            [[stored.variances.get(name, 0.0) for name in FEATURES] for stored in classes]
        )
        model["earned_weight"] = self._record.earned_weight
