"""How load and waits are spread. Curves have a fixed number of points, whatever the size of the run."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from trimtab.scoring.resources import Floats
from trimtab.simcore.report.drawing import OVERLOAD, SERIES, chart, label
from trimtab.simcore.report.page import Block
from trimtab.simcore.run import LOAD_STEP, Run

AXIS_TITLES = ("CPU", "Memory", "Disk", "Network")
_POINTS = 300
_HIGHEST_LOAD = 2.0
_RAREST = 1e-4
_WAIT_TICKS = {1: "1 s", 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h", 21600: "6 h", 86400: "1 day"}
_WAIT_TICKS |= {7 * 86400: "1 week", 30 * 86400: "30 days"}


def load_curves(runs: Mapping[str, Run]) -> list[Block]:
    """Nothing if no load was measured."""
    times_s = {name: run.load.histogram_s for name, run in runs.items() if run.load}
    times_s = {name: time_s for name, time_s in times_s.items() if time_s.any()}
    if not times_s:
        return []
    steps = np.linspace(0, _HIGHEST_LOAD / LOAD_STEP, _POINTS + 1).round().astype(int)

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, len(AXIS_TITLES), sharey=True, squeeze=False)[0]
        for axis, axes in enumerate(panels):
            below_s = [time_s[axis].cumsum() for time_s in times_s.values()]
            _draw_curves(axes, steps * LOAD_STEP, [1 - s.take(steps, mode="clip") / s[-1] for s in below_s])
            axes.axvspan(1, _HIGHEST_LOAD, color=OVERLOAD, alpha=0.07, linewidth=0)
            axes.set(title=AXIS_TITLES[axis], xlim=(0, _HIGHEST_LOAD), yscale="log", ylim=(_RAREST, 1.2))
            axes.set_xticks([0, 0.5, 1, 1.5], ["0%", "50%", "100%", "150%"])
            axes.set_xlabel("Demand over capacity")
        panels[0].yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        panels[0].yaxis.set_minor_locator(NullLocator())
        panels[0].set_ylabel("Time above this load")
        _add_legend(figure, list(times_s))

    caption = "How much of their time nodes with pods spent above each load. The shaded side is overload."
    return [chart("Distribution of load", caption, 2.9, draw)]


def wait_curves(runs: Mapping[str, Run]) -> list[Block]:
    """Nothing if no pod waited."""
    waits_s = {name: np.sort(run.wait_s[run.counted]) for name, run in runs.items() if run.counted.any()}
    longest_s = max((waits[-1] for waits in waits_s.values()), default=0)
    if longest_s <= 0:
        return []
    grid_s = np.geomspace(min(1, longest_s / 10), max(10, 1.2 * longest_s), _POINTS)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        longer = [1 - np.searchsorted(waits, grid_s, "right") / len(waits) for waits in waits_s.values()]
        _draw_curves(axes, grid_s, longer)
        axes.set(xscale="log", xlabel="Wait", ylabel="Pods that waited longer")
        axes.set_xticks(list(_WAIT_TICKS), list(_WAIT_TICKS.values()))
        axes.set(xlim=(grid_s[0], grid_s[-1]), ylim=(0, None))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        _add_legend(figure, list(waits_s))

    caption = "Lower is better. A pod that never ran counts as waiting all its life, or until the run ended."
    return [chart("Distribution of waits", caption, 2.7, draw)]


def _draw_curves(axes: Axes, grid: Floats, curves: Sequence[Floats]) -> None:
    # Each is thinner than the one beneath it, so that equal curves both show.
    for curve, colour, width in zip(curves, cycle(SERIES), np.linspace(2.4, 1.4, len(curves))):
        axes.plot(grid, curve, color=colour if len(curves) > 1 else SERIES[1], linewidth=width)
    axes.grid()


def _add_legend(figure: Figure, names: Sequence[str]) -> None:
    if len(names) > 1:
        labels = [f" {label(name, 25)}" for name in names]  # matplotlib hides a label that starts with _
        figure.legend(figure.axes[0].lines, labels, loc="outside upper right", ncols=min(len(names), 5))
