"""When, and for how long, the simulation meets each pod of a trace."""

from typing import NamedTuple

import numpy as np

from trimtab.scoring.resources import Bools, Floats, Ints
from trimtab.simcore.traces.model import Trace


class Arrivals(NamedTuple):
    """The pods as the simulation meets them, by row of the trace."""

    order: Ints  # the rows that are simulated, in order of submission
    in_flight: Bools
    submit_s: Floats
    duration_s: Floats


def arrivals_of(trace: Trace) -> Arrivals:
    """Cut lifetimes at the opening of the trace's window, and leave out pods that had ended by then."""
    pods = trace.pods
    opens_s = -np.inf if trace.window_start_s is None else trace.window_start_s
    began_s = np.where(np.isnan(pods.recorded_start_s), pods.submit_s, pods.recorded_start_s)
    ended_s = np.where(pods.is_batch, began_s, pods.submit_s) + pods.duration_s
    early = pods.submit_s < opens_s
    in_flight = early & (began_s < opens_s)
    duration_s = np.where(in_flight | (early & ~pods.is_batch), ended_s - opens_s, pods.duration_s)
    order = np.lexsort((pods.submit_s, ~in_flight))
    order = order[~(early & (duration_s <= 0))[order]]
    return Arrivals(order, in_flight, np.maximum(pods.submit_s, opens_s), duration_s)
