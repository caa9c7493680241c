"""Applies a reading of usage to the cluster state. What the reading lacks keeps its old value and time."""

from typing import NamedTuple

import numpy as np

from trimtab.scoring.cluster import ledger
from trimtab.scoring.cluster.learning import labels, overload, profiles, task_vectors
from trimtab.scoring.cluster.state import (
    BOOKED,
    BOUND,
    FREE,
    HOT_POD_BYTES,
    LEFT,
    WAITING,
    ClusterState,
)
from trimtab.scoring.kernels.jit import Record, hot_kernel, inner_kernel, kernel
from trimtab.scoring.kernels.prefetching import prefetch_ahead
from trimtab.scoring.resources import AXIS_COUNT, CPU, MEMORY, Floats


class Reading(NamedTuple):
    """Measured usage, in the same rows as the cluster state. Later rows may be absent, and NaN is unknown."""

    time_s: float
    node_usage: Floats  # [node, axis]
    node_stall: Floats  # [node, axis]
    pod_usage: Floats  # [pod, axis]


def no_reading() -> Reading:
    """Return a reading that knows nothing. It still lets time pass for the pods that have left."""
    nothing = np.zeros((0, AXIS_COUNT))
    return Reading(0.0, nothing, nothing, nothing)


@kernel
def observe(state: ClusterState, settings: Record, reading: Reading, now_s: float, learn: bool) -> None:
    """Take in a reading. `ledger.refresh` must follow, to charge nodes with what was learned."""
    totals, time_s = state.totals[0], reading.time_s
    span_s = min(time_s - totals.sampled_s, 2 * settings.interval_s)
    learn = learn and span_s > 0  # a source that is stuck repeats itself
    _measure_nodes(state, settings, reading)
    for row in range(totals.pod_count):
        pod = state.pods[row]
        prefetch_ahead(state.pods, row, HOT_POD_BYTES)
        if pod.status == FREE or pod.status == WAITING:
            continue
        if pod.on_trial and learn and pod.status != BOOKED:
            labels.decide(state, settings, row, time_s)
        elif not learn and time_s >= pod.since_s + settings.trial_s:
            pod.on_trial = False  # else a new leader would blame it for any overload since
        if pod.status == LEFT and (pod.left_s <= time_s or now_s - pod.left_s > settings.max_age_s):
            ledger.forget(state, row)
            continue
        node, workload = state.nodes[pod.node], state.workloads[pod.workload]
        settled = pod.since_s + settings.settle_s < time_s
        for axis in range(AXIS_COUNT):
            usage = reading.pod_usage[row, axis] if row < len(reading.pod_usage) else np.nan
            if node.covered[axis]:
                _attribute(pod, node, axis, usage, settled)
            if learn and usage >= 0:
                _learn(pod, node, workload, axis, usage, time_s, span_s)
        if learn and not workload.outdated:
            workload.outdated = task_vectors.has_drifted(workload, node, settings)
    _bound_loads(state, settings, time_s)
    if learn:
        totals.sampled_s = time_s


@inner_kernel
def _measure_nodes(state: ClusterState, settings: Record, reading: Reading) -> None:
    for row in range(state.totals[0].node_count):
        node = state.nodes[row]
        for axis in range(AXIS_COUNT):
            node.covered[axis] = row < len(reading.node_usage) and reading.node_usage[row, axis] >= 0
            if node.covered[axis]:
                node.measured[axis] = node.present[axis] = node.background[axis] = reading.node_usage[
                    row, axis
                ]
                node.has_reading[axis], node.measured_s[axis] = True, reading.time_s
                overload.judge(node, state.totals[0], settings, axis, reading.node_stall[row, axis])


@inner_kernel
def _bound_loads(state: ClusterState, settings: Record, time_s: float) -> None:
    """Keep each node's load at zero or more, and its CPU and memory load at least that of its pods.

    A pod's series outlives the pod, so a reading may hold its usage although its node's total no longer does.
    Taking that pod off the total would free its room twice. On the other axes, pods can add up to more.
    """
    totals, exceeded = state.totals[0], False
    for row in range(totals.node_count):
        node = state.nodes[row]
        exceeded |= node.background[CPU] < 0 or node.background[MEMORY] < 0
        for axis in range(AXIS_COUNT):
            node.present[axis] = max(0.0, node.present[axis])
            node.background[axis] = max(0.0, node.background[axis])
    if not exceeded:
        return
    # A kernel cannot allocate, so a background of zero briefly counts the node's pods, below zero.
    for row in range(totals.pod_count):
        pod = state.pods[row]
        prefetch_ahead(state.pods, row, HOT_POD_BYTES)
        if pod.status == BOOKED or pod.status == BOUND:
            node, is_young = state.nodes[pod.node], pod.since_s + settings.settle_s >= time_s
            for axis in (CPU, MEMORY):
                is_known = is_young or pod.measured[axis] > 0  # for other pods there is only a guess
                if is_known and node.covered[axis] and node.background[axis] <= 0:
                    node.background[axis] -= pod.present[axis]
    for row in range(totals.node_count):
        node = state.nodes[row]
        for axis in (CPU, MEMORY):
            node.present[axis] = max(node.present[axis], -node.background[axis])
            node.background[axis] = max(0.0, node.background[axis])


@hot_kernel
def _attribute(pod: Record, node: Record, axis: int, usage: float, settled: bool) -> None:
    """Find a pod's part in its node's reading, and correct the node for what has happened since."""
    included = pod.expected[axis] if settled else 0.0
    if usage >= 0:
        included = pod.measured[axis] = usage
    pod.present[axis] = (
        0.0 if pod.status == LEFT else included if settled else max(included, pod.expected[axis])
    )
    node.present[axis] += pod.present[axis] - included
    node.background[axis] -= included


@hot_kernel
def _learn(
    pod: Record, node: Record, workload: Record, axis: int, usage: float, time_s: float, span_s: float
) -> None:
    if node.saturated[axis]:
        usage = max(usage, pod.expected[axis])  # it got less than it asked for, so this is only a floor
    profiles.begin_sample(workload, time_s)
    profiles.learn_usage(workload, axis, usage, span_s, not pod.sampled[axis])
    pod.sampled[axis] = True
