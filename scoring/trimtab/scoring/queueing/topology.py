"""The order of nodes along which blocks are cut."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from trimtab.scoring.resources import Ints

UNLABELLED = -1
_DIGITS = re.compile(r"([0-9]+)")


def places(names: Sequence[str], labels: Sequence[Mapping[str, str]], keys: Sequence[str]) -> Ints:
    """Each node's place in topology order, or UNLABELLED if it lacks one of the labels.

    >>> racks = [{"rack": "b"}, {"rack": "a"}, {"rack": "a"}, {}]
    >>> places(["n1", "n10", "n9", "n2"], racks, ["rack"]).tolist()
    [2, 1, 0, -1]
    """
    labelled = [row for row in range(len(names)) if all(key in labels[row] for key in keys)]
    labelled.sort(
        key=lambda row: [_natural(text) for text in (*(labels[row][key] for key in keys), names[row])]
    )
    found = np.full(len(names), UNLABELLED)
    found[labelled] = np.arange(len(labelled))
    return found


def _natural(text: str) -> tuple[list[tuple[int, str]], str]:
    """Numbers count by their value, so that rack-9 comes before rack-10."""
    parts = enumerate(_DIGITS.split(text))
    return [(len(part.lstrip("0")), part.lstrip("0")) if at % 2 else (0, part) for at, part in parts], text
