"""Load by node and time, one map for each run, all on one scale."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from trimtab.simcore.report.drawing import INK, MUTED, OVERLOAD, chart, label, time_unit
from trimtab.simcore.report.page import Block
from trimtab.simcore.run import BUSIEST, Load, Run

MAX_ROWS = 100
_NAMED_ROWS = 24
_BLUES = LinearSegmentedColormap.from_list("load", ["#f6f9fc", "#c5d9ea", "#6f9fc8"])(np.linspace(0, 1, 10))
COLOURS = ListedColormap([*_BLUES, OVERLOAD, "#a30d18", "#5e000d"])
# A node that is exactly full is not overloaded.
SCALE = BoundaryNorm([*np.arange(10) / 10, float(np.nextafter(1, 2)), 1.25, 2, 3], COLOURS.N, clip=True)


def heat_maps(runs: Mapping[str, Run]) -> list[Block]:
    """Nothing if the trace has no usage."""
    loads = {name: run.load for name, run in runs.items() if run.load}
    if not loads:
        return []
    node_count = len(next(iter(loads.values())).peak)
    span_s = max(1.0, *(run.last_s - run.first_s for run in runs.values()))

    def draw(figure: Figure) -> None:
        panels = figure.subplots(len(loads), sharex=True, squeeze=False)[:, 0]
        for axes, (name, load) in zip(panels, loads.items(), strict=True):
            _draw_map(axes, name, runs[name], load, span_s)
        panels[-1].set_xlabel(f"{time_unit(span_s)[0]} from the start")
        bar = figure.colorbar(
            ScalarMappable(SCALE, COLOURS),
            ax=panels[-1],
            location="bottom",
            shrink=0.7,
            aspect=60,
            fraction=0.3,
            pad=0.04,
            ticks=[0, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 2],
            format=PercentFormatter(1, 0),
        )
        bar.set_label("Demand as a share of capacity, on the node's busiest axis. Red is overload.")

    caption = (
        "Each cell is the peak of CPU, memory, disk or network in its period, so a brief overload colours "
        "the whole cell. The most overloaded nodes are at the top."
    )
    if node_count > MAX_ROWS:
        caption += f" Of {node_count:,} nodes, {MAX_ROWS} are drawn, at even steps from worst to best."
    map_inches = float(np.clip(0.15 * node_count, 0.5, 2.8))
    return [chart("Load by node and time", caption, 1.1 + len(loads) * (map_inches + 0.35), draw)]


def _draw_map(axes: Axes, name: str, run: Run, load: Load, span_s: float) -> None:
    # Merging nodes by their peak would paint a large cluster red, and by their mean would hide overload.
    order = np.lexsort((-load.peak.max(axis=1), -load.overloaded_s))
    shown = order[np.linspace(0, len(order) - 1, min(len(order), MAX_ROWS)).round().astype(int)]
    heat, unit_s = load.heat[shown, :, BUSIEST], time_unit(span_s)[1]
    extent = (0, heat.shape[1] * load.period_s / unit_s, len(shown) - 0.5, -0.5)
    axes.imshow(heat, cmap=COLOURS, norm=SCALE, aspect="auto", interpolation="none", extent=extent)
    axes.set_xlim(0, span_s / unit_s)
    axes.set_title(label(name))
    axes.tick_params(axis="y", length=0, labelsize=7.5)
    if len(shown) <= _NAMED_ROWS:
        axes.set_yticks(range(len(shown)), [label(run.trace.nodes.names[node], 21) for node in shown])
    else:
        axes.set_yticks([])
        axes.set_ylabel(f"{len(order):,} nodes")
    if warmup := (run.measured_from_s - run.first_s) / unit_s:
        axes.axvspan(0, warmup, color="white", alpha=0.6, linewidth=0)
        axes.axvline(warmup, color=INK, linewidth=1, linestyle="--")
        axes.set_title(
            "left of the dashes: warm-up, not measured", loc="right", color=MUTED, size=8, weight=400
        )
