"""A page that plots the forecasts of a log against what then happened."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from trimtab.scoring.forecast.iterations.reports import Range
from trimtab.scoring.resources import Floats
from trimtab.simcore.iterations.logs import Hindsight, Row
from trimtab.simcore.report.drawing import INK, SERIES, chart
from trimtab.simcore.report.page import Chart, Headline, Page, Section

_CLOSE_UP = 100


def forecast_page(name: str, model: str, rows: Sequence[Row]) -> Page:
    seen = Hindsight.of(rows)

    def plot(title: str, caption: str, actual_s: Floats, spans: list[Range | None], first: int = 0) -> Chart:
        iterations = seen.iterations[first:]
        low, likely, high = np.array([span or (np.nan,) * 3 for span in spans[first:]]).reshape(-1, 3).T

        def draw(figure: Figure) -> None:
            axes, is_long = figure.subplots(), len(iterations) > 1000
            axes.fill_between(
                iterations, low, high, color=SERIES[1], alpha=0.2, lw=0, label="Range", rasterized=is_long
            )
            axes.plot(iterations, actual_s[first:], color=INK, lw=0.8, label="Actual", rasterized=is_long)
            axes.plot(iterations, likely, color=SERIES[0], lw=1.2, label="Forecast", rasterized=is_long)
            axes.set(xlabel="Forecast after iteration", ylabel="Seconds", title=title)
            axes.set_ylim(bottom=0)
            figure.legend(loc="outside upper right", ncols=3)

        return chart(title, caption, 3, draw)

    steps = [forecast.next_s for forecast in seen.forecasts]
    rests = [forecast.remaining_s for forecast in seen.forecasts]
    charts = [
        plot("Next iteration", "Each forecast was made before its iteration ran.", seen.next_s, list(steps))
    ]
    if len(steps) > 2 * _CLOSE_UP:
        charts.append(
            plot("The last iterations", "The same, close up.", seen.next_s, list(steps), -_CLOSE_UP)
        )
    if any(rests):
        charts.append(
            plot("Remaining time", "The actual time runs to the end of the log.", seen.remaining_s, rests)
        )
    return Page(
        "Iteration forecasts",
        f"{name}, model {model}",
        Headline(seen.summary()),
        [Section("Forecasts", charts)],
    )
