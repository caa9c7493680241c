"""The cluster as record arrays. Drivers describe nodes and pods, then use `ledger` and `observation`.

Usage is in the units of `resources`. An all-zero row is an empty one, so untouched rows cost no memory.
"""

from typing import NamedTuple

import numpy as np

from trimtab.scoring.jit import Record, Records, record
from trimtab.scoring.resources import AXIS_COUNT, WEEK_HOURS

# Requests are counted in columns: cores, bytes, pods, then whatever else a driver meets, such as GPUs.
POD_COUNT = 2
MAX_COUNTED = 12

_BY_AXIS = ("f8", AXIS_COUNT)
_BY_HOUR = ("f4", (AXIS_COUNT, WEEK_HOURS))
_COUNTED = ("f8", MAX_COUNTED)

# A TaskVector, or a node's sum of them. Hour 0 is `Totals.hour`, and the rest follow it.
VECTOR = record(mean=_BY_HOUR, variance=_BY_HOUR)

NODE = record(
    capacity=_BY_AXIS,
    measured=_BY_AXIS,  # the last good reading
    measured_s=_BY_AXIS,  # when it was taken
    has_reading=("u1", AXIS_COUNT),
    saturated=("u1", AXIS_COUNT),  # the reading shows what was delivered, and demand may be higher
    present=_BY_AXIS,  # the reading, plus pods that came since, less pods that left
    background=_BY_AXIS,  # load that belongs to no known pod
    allocatable=_COUNTED,
    requested=_COUNTED,
)

# What is learned and stored about a workload. Figures describe one of its pods.
WORKLOAD = record(
    evidence=_BY_AXIS,  # in pods measured
    level=_BY_AXIS,  # recent mean, whatever the hour
    level_variance=_BY_AXIS,
    level_weight_s=_BY_AXIS,
    known="?",  # has ever been sampled
    learned_s="f8",  # time of the newest sample
    hour="i8",  # the hour that is being summed, counted from the epoch
    hour_weight_s=_BY_AXIS,
    hour_sum=_BY_AXIS,
    hour_squares=_BY_AXIS,
    life_s="f8",  # how long its pods have lasted
    lives="i8",
    # The fields below are derived. They change only while no pod is charged to a node.
    pods="i8",
    outdated="?",
    vector_hour="i8",
    vector_level=_BY_AXIS,
    trust=_BY_AXIS,  # the share of a pod's demand that comes from the vector and not from its requests
    # The last week by hour of the week. A negative mean marks an hour with no sample.
    past_mean=_BY_HOUR,
    past_variance=_BY_HOUR,
)

FREE, WAITING, BOOKED, BOUND, LEFT = range(5)

POD = record(
    status="i8",
    workload="i8",
    node="i8",
    batch="?",
    sampled="?",  # has been seen in a reading
    deadline_s="f8",  # the longest that it may run; infinite if it declares nothing
    since_s="f8",  # when it was booked or bound
    left_s="f8",
    hours="i8",  # how many hours of its vector are charged to the node
    measured=_BY_AXIS,  # its usage in the last reading, or zero
    present=_BY_AXIS,  # its part of the node's present load
    next_free="i8",
    requests=_COUNTED,
)

TOTALS = record(
    hour="i8",
    node_count="i8",  # each count is one past the highest row ever used
    pod_count="i8",
    free_pods="i8",
    first_free="i8",
    sampled_s="f8",  # time of the newest reading learned from
)


class ClusterState(NamedTuple):
    nodes: Records  # NODE
    node_vectors: Records  # VECTOR: the compound vector of each node's pods
    workloads: Records  # WORKLOAD
    task_vectors: Records  # VECTOR: one for each workload
    pods: Records  # POD
    totals: Records  # TOTALS, one row


def new_state(nodes: int, workloads: int, pods: int) -> ClusterState:
    """An empty cluster with room for so many rows."""
    return ClusterState(
        np.zeros(nodes, NODE),
        np.zeros(nodes, VECTOR),
        np.zeros(workloads, WORKLOAD),
        np.zeros(workloads, VECTOR),
        np.zeros(pods, POD),
        np.zeros(1, TOTALS),
    )


def with_room(state: ClusterState, nodes: int = 0, workloads: int = 0, pods: int = 0) -> ClusterState:
    """The same cluster, with room for at least so many rows."""
    wanted = (nodes, nodes, workloads, workloads, pods, 1)
    return ClusterState(*(_grown(rows, count) for rows, count in zip(state, wanted, strict=True)))


def _grown(rows: Records, count: int) -> Records:
    if count <= len(rows):
        return rows
    larger = np.zeros(max(count, 2 * len(rows)), rows.dtype)
    larger.view(np.uint8)[: rows.nbytes] = rows.view(np.uint8)  # far quicker than field by field
    return larger


def replace_profile(state: ClusterState, row: int, profile: Record) -> None:
    """Take over what was learned elsewhere. Nodes follow at the next `ledger.refresh`."""
    workload = state.workloads[row]
    derived = [(name, np.copy(workload[name])) for name in ("pods", "vector_hour", "vector_level", "trust")]
    state.workloads[row] = profile
    for name, value in derived:
        workload[name] = value
    workload["outdated"] = True
