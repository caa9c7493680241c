"""Lay the pods of a trace that harvest out as jobs."""

from typing import NamedTuple

import numpy as np

from trimtab.scoring.errors import InputError
from trimtab.scoring.harvest.matching import Guests
from trimtab.scoring.policy import Policy
from trimtab.scoring.resources import Bools, Floats, Ints
from trimtab.scoring.state import POD_COUNT
from trimtab.simcore.engine.arrivals import Arrivals
from trimtab.simcore.engine.queue.gangs import jobs_of, masks_of
from trimtab.simcore.traces.model import NONE, Trace


class GuestJobs(NamedTuple):
    """In order of arrival. As in the plan, a gang comes with its last pod and is sized by its largest."""

    asks: Guests  # its pods and run times change as the run goes on
    eligible: Bools  # [mask, node]
    tasks: list[Ints]
    leaders: Ints  # a row of the trace for each
    submit_s: Floats
    limit_s: Floats  # NaN if it declares none
    priority: Ints


def harvesting_pods(trace: Trace, queued: Bools, policy: Policy) -> Bools:
    """A job harvests only if all of its pods opt in, since they are stopped together."""
    pods = trace.pods
    if not policy.queue.harvest.enabled:
        return np.zeros(len(pods), np.bool_)
    staying = pods.job.codes[queued & ~pods.is_harvester & (pods.job.codes != NONE)]
    chosen = queued & pods.is_harvester & ~np.isin(pods.job.codes, staying)
    if chosen.any() and not len(trace.usage.time_s):
        raise InputError(
            "pods harvest, but the trace has no usage, so no node would ever be known to be idle"
        )
    for pod in np.flatnonzero(chosen & np.isin(pods.job.codes, trace.predecessors))[:1]:
        raise InputError(
            f"the pod {pods.names[pod]!r} both harvests and belongs to a task graph, which is not "
            "simulated; clear its cell of the column harvest"
        )
    return np.asarray(chosen)


def guest_jobs(trace: Trace, arrivals: Arrivals, harvesting: Bools) -> GuestJobs:
    pods, count = trace.pods, np.count_nonzero(harvesting[arrivals.order])
    tasks, firsts = jobs_of(trace, arrivals, harvesting)
    tasks, firsts = tasks[:count], firsts[firsts < count]
    rows, sizes = arrivals.order[tasks], np.diff(firsts, append=count)
    eligible, masks = masks_of(trace, rows, firsts)
    requests = np.insert(np.maximum.reduceat(pods.requests[rows], firsts), POD_COUNT, 1, axis=1)
    return GuestJobs(
        asks=Guests(sizes.copy(), sizes, requests, masks, np.zeros(len(firsts))),
        eligible=eligible,
        tasks=np.split(tasks, firsts[1:]),
        leaders=rows[firsts],
        submit_s=np.maximum.reduceat(arrivals.submit_s[rows], firsts),
        limit_s=np.maximum.reduceat(np.where(pods.estimate_s > 0, pods.estimate_s, np.nan)[rows], firsts),
        priority=np.maximum.reduceat(pods.priority[rows], firsts),
    )
