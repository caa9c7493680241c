"""The built-in algorithms as `estimate_iterations` takes them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from scipy.sparse import csr_array

from trimtab.scoring.errors import InputError
from trimtab.scoring.resources import Floats
from trimtab.simcore.iterations import algorithms


class Problem(NamedTuple):
    data: Any
    steps: Callable[[Any], Iterator[float]]
    tolerance: float
    scale: Callable[[float, float], float]


def pagerank_problem(graph: csr_array, tolerance: float | None = None) -> Problem:
    """Ranks sum to one, so a sample's are larger, and its tolerance has to be as well."""
    return Problem(
        graph,
        lambda sample: (step.residual for step in algorithms.pagerank(sample)),
        1e-3 / graph.shape[0] if tolerance is None else tolerance,
        lambda tolerance, share: tolerance / share,
    )


def components_problem(graph: csr_array, tolerance: float | None = None) -> Problem:
    """The residual counts vertices, of which a sample has fewer."""
    return Problem(
        graph,
        lambda sample: (step.residual for step in algorithms.components(sample)),
        tolerance or 0.0,
        lambda tolerance, share: tolerance * share,
    )


def kmeans_problem(points: Floats, clusters: int, seed: int = 0, tolerance: float | None = None) -> Problem:
    """Every sample starts from the same centres. They move as far as in the whole, so nothing is scaled."""
    if clusters > len(points):
        raise InputError(f"{len(points):,} points cannot make {clusters:,} clusters")
    centres = algorithms.first_centres(points, clusters, seed)
    return Problem(
        points,
        lambda sample: (step.residual for step in algorithms.kmeans(sample, centres)),
        0.01 * float(points.std(axis=0).mean()) if tolerance is None else tolerance,
        lambda tolerance, share: tolerance,
    )
