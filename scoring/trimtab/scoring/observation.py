"""Taking in a reading of the cluster. What is missing from it keeps its old value and its old time."""

from typing import NamedTuple

from trimtab.scoring import ledger
from trimtab.scoring.jit import Record, kernel
from trimtab.scoring.placement import profiles, task_vectors
from trimtab.scoring.resources import AXIS_COUNT, Floats
from trimtab.scoring.state import BOUND, FREE, LEFT, WAITING, ClusterState

SATURATED_SHARE = 0.98


class Reading(NamedTuple):
    """Rows match the state's, and may stop short of it. NaN is unknown."""

    time_s: float
    node_usage: Floats  # [node, axis]
    node_stall: Floats  # [node, axis]
    pod_usage: Floats  # [pod, axis]


@kernel
def observe(state: ClusterState, settings: Record, reading: Reading, now_s: float, learn: bool) -> None:
    totals = state.totals[0]
    span_s = min(reading.time_s - totals.sampled_s, 2 * settings.interval_s)
    learn = learn and span_s > 0  # a source that is stuck repeats itself
    _measure_nodes(state, reading)
    for row in range(totals.pod_count):
        pod = state.pods[row]
        if pod.status == FREE or pod.status == WAITING:
            continue
        if pod.status == LEFT and (pod.left_s <= reading.time_s or now_s - pod.left_s > settings.max_age_s):
            ledger.forget(state, row)
            continue
        _attribute(state, settings, reading, row)
        if learn and row < len(reading.pod_usage) and (pod.status == BOUND or pod.status == LEFT):
            _learn(state, settings, reading, row, span_s)
    for row in range(totals.node_count):
        node = state.nodes[row]
        for axis in range(AXIS_COUNT):
            node.present[axis] = max(0.0, node.present[axis])
            node.background[axis] = max(0.0, node.background[axis])
    if learn:
        totals.sampled_s = reading.time_s
    ledger.refresh(state, settings, now_s)


@kernel
def is_fresh(node: Record, settings: Record, axis: int, now_s: float) -> bool:
    return bool(node.has_reading[axis] and now_s - node.measured_s[axis] <= settings.max_age_s)


@kernel
def _covers(reading: Reading, node_row: int, axis: int) -> bool:
    return bool(node_row < len(reading.node_usage) and reading.node_usage[node_row, axis] >= 0)


@kernel
def _measure_nodes(state: ClusterState, reading: Reading) -> None:
    for row in range(state.totals[0].node_count):
        node = state.nodes[row]
        for axis in range(AXIS_COUNT):
            if _covers(reading, row, axis):
                usage = reading.node_usage[row, axis]
                node.measured[axis] = node.present[axis] = node.background[axis] = usage
                node.measured_s[axis] = reading.time_s
                node.has_reading[axis] = True
                node.saturated[axis] = usage >= SATURATED_SHARE * node.capacity[axis]


@kernel
def _attribute(state: ClusterState, settings: Record, reading: Reading, row: int) -> None:
    """Find a pod's part in its node's reading, and correct the node for what has happened since."""
    pod = state.pods[row]
    node = state.nodes[pod.node]
    workload, vector = state.workloads[pod.workload], state.task_vectors[pod.workload]
    settled = pod.since_s + settings.settle_s < reading.time_s
    for axis in range(AXIS_COUNT):
        if not _covers(reading, pod.node, axis):
            continue
        expected = task_vectors.expected_now(pod, workload, vector, axis)
        included = expected if settled else 0.0
        if row < len(reading.pod_usage) and reading.pod_usage[row, axis] >= 0:
            included = pod.measured[axis] = reading.pod_usage[row, axis]
        pod.present[axis] = 0.0 if pod.status == LEFT else included if settled else max(included, expected)
        node.present[axis] += pod.present[axis] - included
        node.background[axis] -= included


@kernel
def _learn(state: ClusterState, settings: Record, reading: Reading, row: int, span_s: float) -> None:
    pod = state.pods[row]
    node, workload = state.nodes[pod.node], state.workloads[pod.workload]
    new_pod = not pod.sampled
    for axis in range(AXIS_COUNT):
        usage = reading.pod_usage[row, axis]
        if not usage >= 0:
            continue
        if node.saturated[axis]:
            # The pod got less than it asked for, so the sample is only a floor.
            expected = task_vectors.expected_now(pod, workload, state.task_vectors[pod.workload], axis)
            usage = max(usage, expected)
        profiles.begin_sample(workload, reading.time_s)
        profiles.learn_usage(workload, axis, usage, span_s, new_pod)
        pod.sampled = True
    if not workload.outdated:
        workload.outdated = task_vectors.has_drifted(workload, node, settings)
