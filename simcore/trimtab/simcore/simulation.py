"""Run one trace under one Policy."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from trimtab.scoring.errors import InputError
from trimtab.scoring.policy import Policy
from trimtab.scoring.queueing.outlook import new_outlook
from trimtab.scoring.settings import settings_of
from trimtab.simcore.engine import loop
from trimtab.simcore.engine.arrivals import Arrivals, arrivals_of
from trimtab.simcore.engine.building import MAX_SCRAPES, build, options_of
from trimtab.simcore.engine.harvest.guests import harvesting_pods
from trimtab.simcore.engine.harvest.harvesting import Harvesting
from trimtab.simcore.engine.outcome import run_of, with_plans
from trimtab.simcore.engine.queue.admission import Admission
from trimtab.simcore.engine.queue.gangs import build_admission, queued_pods
from trimtab.simcore.engine.world import World
from trimtab.simcore.reshaping import reshaped
from trimtab.simcore.run import Run
from trimtab.simcore.traces.model import Trace

if TYPE_CHECKING:
    from trimtab.scoring.placement.learner import Learner

_INSTANTS_PER_TURN = 5000  # short enough for Ctrl-C and a progress bar


def simulate(
    trace: Trace,
    policy: Policy,
    seed: int = 0,
    warmup_s: float = 0.0,
    progress: Callable[[float], None] | None = None,
    planned_starts: bool = False,
) -> Run:
    """The same arguments give the same run. `progress` is told the share that is done.

    The policy starts with no knowledge. The first `warmup_s` seconds are simulated but not measured.
    With `planned_starts`, the run records the start that the plan gave each queued pod at its submission.
    """
    trace = reshaped(trace, policy, seed)
    arrivals = arrivals_of(trace)
    world, admission, harvesting, advance = _lay_out(trace, arrivals, policy, seed, warmup_s, planned_starts)
    learner = cache(_new_learner)
    while (status := advance(_INSTANTS_PER_TURN)) != loop.FINISHED:
        if world and status == loop.LABELS_DUE:
            learner().teach(world.state)
        if world and world.clock[0].scrapes > 2 * MAX_SCRAPES:
            raise InputError(
                f"waits and overload stretch the run past {2 * MAX_SCRAPES:,} readings; check that "
                "capacities and usage have the same units, or raise usage.intervalSeconds"
            )
        if progress:
            progress(_share_done(world, admission))
    run = run_of(trace, policy, seed, warmup_s, arrivals, world, admission)
    if admission:
        run = with_plans(run, arrivals, admission, planned_starts)
    if harvesting:
        run = replace(run, harvested=harvesting.stints.outcome())
    if warmup_s and run.measured_from_s >= run.last_s:
        lasts_s = run.last_s - run.first_s
        raise InputError(
            f"a warm-up of {warmup_s:,.0f} s leaves nothing of a run that lasts {lasts_s:,.0f} s"
        )
    return run


def compile_for(trace: Trace, policy: Policy) -> None:
    """Put the form of the event loop that this run needs into the cache, for other processes to load."""
    trace = reshaped(trace, policy, 0)
    *_, advance = _lay_out(trace, arrivals_of(trace), policy, 0, 0.0, False)
    advance(0)


def _lay_out(
    trace: Trace, arrivals: Arrivals, policy: Policy, seed: int, warmup_s: float, planned_starts: bool
) -> tuple[World | None, Admission | None, Harvesting | None, Callable[[int], int]]:
    """The last is the event loop, which takes the most instants to simulate."""
    if len(trace.pods) and not len(arrivals.order):
        raise InputError("every pod had ended by the manifest's windowStart, so there is nothing to simulate")
    if not len(arrivals.order) or not len(trace.nodes):
        raise InputError("the trace has no pods to simulate, or no nodes")
    if seed < 0 or not 0 <= warmup_s < math.inf:
        raise InputError("the seed and the warm-up must be zero or more")
    queued = queued_pods(trace, arrivals, policy)
    guests = harvesting_pods(trace, queued, policy)
    queued, harvests = queued & ~guests, bool(guests[arrivals.order].any())
    settings, options = settings_of(policy), options_of(trace, policy, harvests)
    world = admission = view = None
    if len(trace.usage.time_s) or not queued[arrivals.order].all():
        world = build(trace, arrivals, policy, options, seed, warmup_s, guests)
        world.truth.tasks["queued"] = queued[arrivals.order]
    if queued[arrivals.order].any():
        admission = build_admission(trace, arrivals, queued, policy.queue, policy.simulation.locality_gain)
        view = new_outlook(admission.queue) if planned_starts else None
    advance = partial(loop.advance, world, admission, view, settings, options)
    if world and harvests:
        harvesting = Harvesting(trace, arrivals, guests, policy.queue, world, admission, settings)
        return world, admission, harvesting, partial(harvesting.advance, advance)
    return world, admission, None, advance


def _new_learner() -> "Learner":
    from trimtab.scoring.placement.learner import Learner  # River takes most of a second to import

    return Learner()


def _share_done(world: World | None, admission: Admission | None) -> float:
    if world:
        clock = world.clock[0]  # a pod that yields ends more than once
        return float((clock.arrived + min(clock.arrived, clock.finished)) / (2 * len(world.truth.tasks)))
    assert admission
    return float((admission.desk[0].arrived + admission.desk[0].finished) / (2 * len(admission.entries)))
