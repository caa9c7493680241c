"""Run one trace under one Policy."""

import math
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from trimtab.scoring.errors import InputError
from trimtab.scoring.jit import is_cached
from trimtab.scoring.policy import Policy
from trimtab.scoring.settings import settings_of
from trimtab.simcore.engine import loop
from trimtab.simcore.engine.building import Arrivals, arrivals_of, build, options_of
from trimtab.simcore.run import Load, Run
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
) -> Run:
    """The same arguments give the same run. `progress` is told the share that is done.

    The policy starts with no knowledge. The first `warmup_s` seconds are simulated but not measured.
    """
    arrivals = arrivals_of(trace)
    if not len(arrivals.order) or not len(trace.nodes):
        raise InputError("the trace has no pods to simulate, or no nodes")
    if seed < 0 or not 0 <= warmup_s < math.inf:
        raise InputError("the seed and the warm-up must be zero or more")
    settings, options = settings_of(policy), options_of(trace, policy)
    world = build(trace, arrivals, policy, options, seed, warmup_s)
    clock = world.clock[0]
    learner = cache(_new_learner)
    while (status := loop.advance(world, settings, options, _INSTANTS_PER_TURN)) != loop.FINISHED:
        if status == loop.LABELS_DUE:
            learner().teach(world.state)
        if progress:
            progress((clock.arrived + clock.finished) / (2 * len(arrivals.order)))
    run = _outcome(trace, policy, seed, arrivals, world)
    if warmup_s and run.measured_from_s >= run.last_s:
        lasts_s = run.last_s - run.first_s
        raise InputError(
            f"a warm-up of {warmup_s:,.0f} s leaves nothing of a run that lasts {lasts_s:,.0f} s"
        )
    return run


def is_compiled() -> bool:
    """False before the first run on this machine, which takes longer because it compiles."""
    return is_cached(loop.advance)


def _new_learner() -> "Learner":
    from trimtab.scoring.placement.learner import Learner  # River takes most of a second to import

    return Learner()


def _outcome(trace: Trace, policy: Policy, seed: int, arrivals: Arrivals, world: loop.World) -> Run:
    tasks, tally, count = world.truth.tasks, world.truth.tally[0], len(trace.pods)
    simulated, node = np.zeros(count, np.bool_), np.full(count, -1)
    start_s, end_s = np.full(count, np.nan), np.full(count, np.nan)
    simulated[arrivals.order], node[arrivals.order] = True, tasks["node"]
    start_s[arrivals.order], end_s[arrivals.order] = tasks["start_s"], tasks["end_s"]
    lapsed_s = tasks["submit_s"] + np.where(tasks["batch"], 0, tasks["duration_s"])
    last_s = float(np.fmax(tasks["end_s"], lapsed_s).max())
    return Run(
        trace=trace,
        policy=policy,
        seed=seed,
        first_s=float(tally.first_s),
        measured_from_s=float(tally.measured_from_s),
        last_s=last_s,
        simulated=simulated,
        in_flight=arrivals.in_flight & simulated,
        submit_s=arrivals.submit_s,
        start_s=start_s,
        end_s=end_s,
        node=node,
        load=_load(world, last_s) if len(trace.usage.time_s) else None,
    )


def _load(world: loop.World, last_s: float) -> Load:
    hosts, tally = world.truth.hosts, world.truth.tally[0]
    periods = max(1, math.ceil((last_s - tally.first_s) / tally.period_s))
    return Load(
        overloaded_s=hosts["overloaded_s"].copy(),
        overloads=int(tally.overloads),
        excess_s=float(tally.excess_s),
        delivered=tally.delivered.copy(),
        peak=hosts["peak"].copy(),
        histogram_s=tally.histogram_s.copy(),
        heat=hosts["heat"][:, :periods].astype(np.float64),
        period_s=float(tally.period_s),
    )
