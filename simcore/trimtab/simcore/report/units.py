"""Figures as people read them."""

import math

_DURATIONS = ((2 * 86400, 86400, "days"), (2 * 3600, 3600, "h"), (120, 60, "min"), (0, 1, "s"))


def show(value: float, unit: str, sign: str = "") -> str:
    """`unit` is that of a `Metric`, or "points" for a difference of shares. `sign` is "+" to force one.

    >>> show(0.0557, "share"), show(1e-7, "share"), show(9000, "seconds"), show(-0.012, "points", "+")
    ('5.57%', '0.00001%', '2.5 h', '−1.2 pt')
    """
    suffix = ""
    if unit in ("share", "points"):
        value, suffix = 100 * value, "%" if unit == "share" else " pt"
    elif unit == "seconds":
        length_s, name = next(row[1:] for row in _DURATIONS if abs(value) >= row[0])
        value, suffix = value / length_s, f" {name}"
    if round(value, 9) == 0:
        return f"0{suffix}"
    # Three significant digits, and however many more it takes for a small figure not to read as zero.
    places = 2 - math.floor(math.log10(abs(value)))
    places = max(0, places) if places <= 3 else max(3, places - 2)
    digits = f"{value:{sign},.{places}f}"
    return (digits.rstrip("0").rstrip(".") if places else digits).replace("-", "−") + suffix
