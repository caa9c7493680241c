"""The outcome of one simulation."""

from dataclasses import dataclass

import numpy as np

from trimtab.scoring.policy import Policy
from trimtab.scoring.resources import AXIS_COUNT, Bools, Floats, Ints
from trimtab.simcore.traces.model import Trace

BUSIEST = AXIS_COUNT  # follows the four axes wherever load is tabled: the highest of them at each moment
LOAD_STEP = 0.001


@dataclass(frozen=True)
class Load:
    """True demand as a share of true capacity. Only `heat` includes the warm-up."""

    overloaded_s: Floats  # [node] time above capacity on any axis
    overloads: int  # how often a node went above it
    excess_s: float  # the integral of load above capacity, summed over nodes and axes
    delivered: Floats  # [axis] the integral of what the nodes delivered, in the axis's unit times seconds
    peak: Floats  # [node, axis]
    histogram_s: Floats  # [axis or BUSIEST, step] time of nodes with pods, by load in steps of LOAD_STEP
    heat: Floats  # [node, period, axis or BUSIEST] the peak in each period, from `Run.first_s` on
    period_s: float


@dataclass(frozen=True)
class Run:
    """Pod arrays follow the rows of `trace.pods`."""

    trace: Trace
    policy: Policy
    seed: int
    first_s: float  # when the simulation began
    measured_from_s: float  # when the warm-up ended
    last_s: float
    simulated: Bools  # false for pods that had ended before the trace's window opened
    in_flight: Bools  # already running when it opened
    submit_s: Floats
    start_s: Floats  # NaN if it never ran
    end_s: Floats
    node: Ints  # -1 if it never ran
    load: Load | None  # None if the trace records no usage
    planned_start_s: Floats | None = None  # if asked for: as of submission; NaN outside the queue
    never_fits: Bools | None = None  # queued pods too large for the empty nodes; None if nothing was queued

    @property
    def queued(self) -> Bools:
        """The pods that a queue held: those that name one, or all batch pods if the policy says so."""
        pods = self.trace.pods
        by_policy = self.never_fits is not None and not pods.is_queued.any()
        return (pods.is_batch if by_policy else pods.is_queued) & self.simulated & ~self.in_flight

    @property
    def counted(self) -> Bools:
        """The pods that enter wait statistics."""
        return self.simulated & ~self.in_flight & (self.submit_s >= self.measured_from_s)

    @property
    def wait_s(self) -> Floats:
        """A pod that never ran waited for all of its life, or until the end, so that it cannot vanish."""
        pods = self.trace.pods
        gave_up_s = np.where(pods.is_batch, self.last_s, self.submit_s + pods.duration_s)
        return np.where(self.node >= 0, self.start_s, gave_up_s) - self.submit_s
