"""How well one pod suits one node, over the hours that the pod is expected to live."""

import numpy as np

from trimtab.scoring.cluster.learning.overload import is_cooling_off, is_fresh, usable_capacity
from trimtab.scoring.cluster.state import FEATURES, HOT_NODE_BYTES, VECTOR
from trimtab.scoring.kernels.jit import Record, hot_kernel, record, vector_kernel
from trimtab.scoring.kernels.prefetching import prefetch
from trimtab.scoring.resources import AXIS_COUNT, MEMORY, WEEK_HOURS

MAX_ZONES = 64

# The incoming pod, worked out once for all nodes.
DEMAND = record(
    vector=VECTOR,
    weight=("f4", WEEK_HOURS),  # the part of its life that falls in each hour
    hours="i8",
    requests=("f8", 2),
    features=("f8", len(FEATURES)),  # room for the classifier to work in
    zone_count="i8",  # and for `spreading`
    zones=("i8", MAX_ZONES + 1),
    zone_siblings=("i8", MAX_ZONES + 1),
)

MATCH = record(
    node="i8",  # row in the state, or -1 for a node that is not known yet
    peak=("f8", AXIS_COUNT),  # highest expected load with the pod, as a share of capacity
    risk="f8",  # expected load above the limit that the pod adds
    crowding="f8",  # the same for requests, which can shut later pods out of a cool node
    suspicion="f8",  # the chance of an overload that load does not explain, times the earned weight
    cosine="f8",
    merit="f8",
    rank="i8",
    spread_score="i8",  # kube-scheduler's, from 0 to 100; set only for a pod that is softly spread
    requested=("f4", 2),  # cpu and memory with the pod, as shares of what is allocatable
    is_recalled="?",  # the terms above hold already, from a pod just like this one
    has_headroom="?",
    is_shortlisted="?",
    spared="u1",  # one of the reasons in `sparing`, or 0
)

BASE_SPREAD = 0.1  # no forecast of a node's load is closer than this share of its capacity
UNMEASURED_SPREAD = 0.3
COOLING_OFF_SHARE = 0.7  # what overloaded a node a moment ago may well come back
# How much of today's surprise, the gap between a node's reading and its forecast, is left after each hour.
_PERSISTENCE = (0.9 ** np.arange(WEEK_HOURS)).astype(np.float32)


@vector_kernel
def _excess(over: np.float32, variance: np.float32) -> np.float32:
    """Return the expected load above the limit, when the mean is `over` it. The tails are heavy."""
    return np.float32(0.5) * variance / (np.sqrt(over * over + variance) - over)  # type: ignore[no-any-return]


@vector_kernel
def _measure_requests(match: Record, demand: Record, node: Record) -> None:
    variance, added = np.float32(BASE_SPREAD**2), 0.0
    for axis in range(MEMORY + 1):
        if node.allocatable[axis] > 0:
            before = np.float32(node.requested[axis] / node.allocatable[axis] - 1)
            after = np.float32(min(before + demand.requests[axis] / node.allocatable[axis], 1.0))
            match.requested[axis] = after + 1
            added += float(_excess(after, variance) - _excess(before, variance))
    match.crowding = max(0.0, added)


@hot_kernel
def _offsets(
    node: Record, compound: Record, settings: Record, axis: int, now_s: float
) -> tuple[float, float, float]:
    """Return what to add to a node's compound vector: a lasting load, a fading one, and a spread."""
    expected = compound.mean[axis, 0]
    if is_fresh(node, settings, axis, now_s):
        lasting, spread = node.background[axis], BASE_SPREAD
        fading = node.present[axis] - lasting - expected
        if node.saturated[axis]:
            fading = max(0.0, fading)
    else:
        requested = node.requested[axis] if axis <= MEMORY else 0.0
        lasting, fading, spread = max(0.0, requested - expected), 0.0, UNMEASURED_SPREAD
    if is_cooling_off(node, settings, axis, now_s):
        lasting = max(lasting, COOLING_OFF_SHARE * usable_capacity(node, settings, axis, now_s) - expected)
    return lasting, fading, spread


@hot_kernel
def prefetch_node(node: Record, compound: Record) -> None:
    """Fetch what `measure` first reads of a node. The processor follows the later hours by itself."""
    prefetch(node, HOT_NODE_BYTES)
    for axis in range(AXIS_COUNT):
        prefetch(compound.mean[axis], 1)
        prefetch(compound.variance[axis], 1)


@vector_kernel
def measure(
    match: Record, demand: Record, node: Record, compound: Record, settings: Record, now_s: float
) -> None:
    """Fill in the headroom terms, and the cosine between the TaskVector and the node's unused vector."""
    zero, one, limit = np.float32(0), np.float32(1), np.float32(settings.load_limit)
    risk = dot = need_squared = unused_squared = zero
    for axis in range(AXIS_COUNT):
        match.peak[axis] = 0.0
        if not node.capacity[axis] > 0:
            continue
        scale = np.float32(1 / usable_capacity(node, settings, axis, now_s))
        lasting, fading, spread = _offsets(node, compound, settings, axis, now_s)
        base, surprise, floor = np.float32(lasting), np.float32(fading), np.float32(spread * spread)
        peak = np.int32(0)
        for hour in range(demand.hours):
            weight = demand.weight[hour]
            need = demand.vector.mean[axis, hour] * scale
            load = max(zero, compound.mean[axis, hour] + base + surprise * _PERSISTENCE[hour]) * scale
            variance = max(zero, compound.variance[axis, hour]) * scale * scale + floor
            variance_after = variance + demand.vector.variance[axis, hour] * scale * scale
            risk += weight * (_excess(load + need - limit, variance_after) - _excess(load - limit, variance))
            unused = max(zero, one - load)
            dot += weight * need * unused
            need_squared += weight * need * need
            unused_squared += weight * unused * unused
            # LLVM vectorises a running maximum of integers, but not of floats that may be NaN.
            peak = max(peak, np.int32(min(load + need, np.float32(1e4)) * np.float32(1e5)))
        match.peak[axis] = peak / 1e5
    match.risk = max(zero, risk)
    _measure_requests(match, demand, node)
    match.cosine = dot / np.sqrt(need_squared * unused_squared) if dot > 0 else 0.0
