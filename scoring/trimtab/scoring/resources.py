"""Axes, units and quantities.

Usage has four axes: cores, bytes, and bytes per second twice. NaN means unknown, which is never zero.
"""

import math
import re
from decimal import Decimal
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from trimtab.scoring.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

AXES = ("cpu", "memory", "disk", "network")
CPU, MEMORY, DISK, NETWORK = range(4)
AXIS_COUNT = len(AXES)

HOUR_S = 3600
DAY_HOURS = 24
WEEK_HOURS = 168

# What kube-scheduler assumes, when scoring, of a container that requests nothing.
UNSTATED_CORES = 0.1
UNSTATED_BYTES = 200.0 * 2**20

_FACTORS = {
    "": Decimal(1),
    **{suffix: Decimal(1000) ** -power for power, suffix in enumerate("mun", 1)},
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate("kMGTPE", 1)},
    **{f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,4})?)([A-Za-z]{0,2})", re.ASCII)


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> float:
    """Read a Kubernetes quantity.

    >>> parse_quantity("500m"), parse_quantity("2Ki"), parse_quantity("1e3"), parse_quantity("1E")
    (0.5, 2048.0, 1000.0, 1e+18)
    """
    match = _QUANTITY.fullmatch(text) if len(text) <= 64 else None
    if match and match[2] in _FACTORS:
        value = float(Decimal(match[1]) * _FACTORS[match[2]])
        if math.isfinite(value):
            return value
    raise InputError(f"{text[:64]!r} is not a quantity such as 2, 500m or 4Gi")
