"""Read a `Run` off the arrays of a finished simulation."""

import math
from dataclasses import replace

import numpy as np

from trimtab.scoring.policy import Policy
from trimtab.scoring.queueing.model import IMPOSSIBLE
from trimtab.simcore.engine.arrivals import Arrivals
from trimtab.simcore.engine.queue.admission import Admission
from trimtab.simcore.engine.world import World
from trimtab.simcore.run import Load, Run
from trimtab.simcore.traces.model import Trace


def with_plans(run: Run, arrivals: Arrivals, admission: Admission, planned_starts: bool) -> Run:
    never_fits, planned_s = np.zeros(len(run.node), np.bool_), np.full(len(run.node), np.nan)
    never_fits[arrivals.order] = admission.queue.jobs["status"][admission.task_jobs] == IMPOSSIBLE
    origins = admission.queue.jobs["origin"][admission.task_jobs]
    planned_s[arrivals.order] = admission.entries["planned_s"][origins]
    planned_s[never_fits] = np.inf
    return replace(run, never_fits=never_fits, planned_start_s=planned_s if planned_starts else None)


def run_of(
    trace: Trace,
    policy: Policy,
    seed: int,
    warmup_s: float,
    arrivals: Arrivals,
    world: World | None,
    admission: Admission | None,
) -> Run:
    count, order = len(trace.pods), arrivals.order
    simulated, node = np.zeros(count, np.bool_), np.full(count, -1)
    start_s, end_s = np.full(count, np.nan), np.full(count, np.nan)
    simulated[order] = True
    if world:
        tasks = world.truth.tasks
        node[order], start_s[order], end_s[order] = tasks["node"], tasks["start_s"], tasks["end_s"]
    elif admission:
        start_s[order] = admission.entries["start_s"][admission.task_jobs]
        node[order[admission.pod_tasks]] = admission.queue.plan.pod_nodes
        node[np.isnan(start_s)] = -1
        gain = admission.entries["gain"][admission.task_jobs]
        end_s[order] = start_s[order] + arrivals.duration_s[order] * (1 - gain)
    lapsed_s = arrivals.submit_s + np.where(trace.pods.is_batch, 0, arrivals.duration_s)
    first_s, last_s = float(arrivals.submit_s[order[0]]), float(np.fmax(end_s, lapsed_s)[order].max())
    return Run(
        trace=trace,
        policy=policy,
        seed=seed,
        first_s=first_s,
        measured_from_s=first_s + warmup_s,
        last_s=last_s,
        simulated=simulated,
        in_flight=arrivals.in_flight & simulated,
        submit_s=arrivals.submit_s,
        start_s=start_s,
        end_s=end_s,
        node=node,
        load=_load(world, last_s) if world and len(trace.usage.time_s) else None,
    )


def _load(world: World, last_s: float) -> Load:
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
