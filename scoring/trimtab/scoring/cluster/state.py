"""The cluster as record arrays. Drivers describe nodes and pods, then use `ledger` and `observation`.

Usage is in the units of `resources`. An all-zero row is an empty one, so untouched rows cost no memory.
"""

from typing import NamedTuple

import numpy as np

from trimtab.scoring.kernels.jit import Record, Records, offset_of, record
from trimtab.scoring.resources import AXIS_COUNT, WEEK_HOURS, Bools

# Requests are counted in columns: cores, bytes, pods, then whatever else a driver meets, such as GPUs.
POD_COUNT = 2
MAX_COUNTED = 12
NEIGHBOURS = 64
EXTENDER_WEIGHT = 4  # the chart's; `ranking` gives the reasons

_BY_AXIS = ("f8", AXIS_COUNT)
_BY_HOUR = ("f4", (AXIS_COUNT, WEEK_HOURS))
_FLAGS = ("u1", AXIS_COUNT)
_COUNTED = ("f8", MAX_COUNTED)

# A TaskVector, or a node's sum of them. Hour 0 is `Totals.hour`, and the rest follow it.
VECTOR = record(mean=_BY_HOUR, variance=_BY_HOUR)

NODE = record(
    capacity=_BY_AXIS,
    measured=_BY_AXIS,  # the last good reading
    measured_s=_BY_AXIS,  # when it was taken
    has_reading=_FLAGS,
    covered=_FLAGS,  # by the newest reading
    saturated=_FLAGS,  # the reading shows what was delivered, and demand may be higher
    present=_BY_AXIS,  # the reading, plus pods that came since, less pods that left
    background=_BY_AXIS,  # load that belongs to no known pod
    guessed=_BY_AXIS,  # the part of its pods' expected usage that rests only on their requests
    allocatable=_COUNTED,
    requested=_COUNTED,
    is_leaving="?",  # an autoscaler is about to remove it
    pod_count="i8",
    newest="i8",  # its pods form a ring through `older` and `newer`
    zone="i8",  # any number for each name, or 0 if unknown
    rack="i8",
    siblings="i8",  # room for `spreading` to count in
    above=_FLAGS,  # past a threshold of overload
    above_since_s=_BY_AXIS,
    overloaded=_FLAGS,  # and has stayed there
    was_overloaded="?",
    overloaded_s="f8",  # the last time that it was
    # What overload has shown about the hardware. These three are stored with the classifier.
    strained=_FLAGS,
    strained_s=_BY_AXIS,
    shortfall=_BY_AXIS,  # the share of its capacity that it did not deliver
    tags=("i4", NEIGHBOURS),  # of its newest pods' workloads; walking the ring for each candidate is too slow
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
    # Derived. The vector and the trust change only while none of its pods is charged to a node.
    tag="i8",  # names it in `pairs`; from 0 to 2**31, and the same after a restart
    peer_zone="i8",  # where its newest pod went
    peer_rack="i8",
    pods="i8",
    first_replica="i8",  # heads the list of its charged pods that are spread; a link is a row plus 1, or 0
    outdated="?",
    vector_hour="i8",
    vector_level=_BY_AXIS,
    trust=_BY_AXIS,  # the share of a pod's demand that comes from the vector and not from its requests
    # The last week by hour of the week. A negative mean marks an hour with no sample.
    past_mean=_BY_HOUR,
    past_variance=_BY_HOUR,
)

_DERIVED = ("tag", "peer_zone", "peer_rack", "pods", "first_replica", "vector_hour", "vector_level", "trust")

FEATURES = ("load", "hardware", "pairing", "distance")
_BY_CLASS = ("f8", (2, len(FEATURES)))

EXAMPLE = record(features=("f8", len(FEATURES)), chance="f8", chance_by_load="f8", overloaded="?")

MODEL = record(
    count=("f8", 2),
    mean=_BY_CLASS,
    variance=_BY_CLASS,
    earned_weight="f8",
    has_bad_pairs="?",
    examples="i8",  # how many wait to be learned
    due="?",  # they should be learned now
)

PAIR = record(key="i8", overloads="f4", outcomes="f4", noted_s="f8")
PAIR_SLOTS, EXAMPLE_SLOTS = 2**16, 2**14

FREE, WAITING, BOOKED, BOUND, LEFT = range(5)

# For how long a pod is expected to hold its room, and for which queued job.
TERM = record(
    estimate_s="f8",  # infinite for a service, NaN if unknown
    gone_by_s="f8",  # infinite unless it is being deleted
    limit_s="f8",
    start_s="f8",  # NaN if the term begins at the pod's own `since_s`
    job="i8",  # the job's `arrival`, or 0 for a pod from outside the queues
    owner="i8",
    priority="i8",
    is_preemptible="?",
)

# The room that a queue counts on from some time, on one node.
RESERVED_ROOM = record(is_reserved="?", from_s="f8", spare=_COUNTED)

# What each reading touches comes first, so that it takes few lines of the processor's cache.
POD = record(
    status="i8",
    workload="i8",
    node="i8",
    on_trial="?",  # `example` waits for its outcome
    batch="?",
    sampled=_FLAGS,  # has been seen in a reading; a rate shows one scrape later than memory does
    since_s="f8",  # when it was booked or bound
    left_s="f8",
    measured=_BY_AXIS,  # its usage in the last reading, or zero
    present=_BY_AXIS,  # its part of the node's present load
    expected=_BY_AXIS,  # its usage in this hour, as it is charged
    older="i8",
    newer="i8",
    term=TERM,
    deadline_s="f8",  # the longest that it may run; infinite if it declares nothing
    hours="i8",  # how many hours of its vector are charged to the node
    tag="i8",  # its workload's
    data_zone="i8",  # where it says that its data is, or 0
    data_rack="i8",
    spread_group="i8",  # any number for the pods of its workload that are softly kept apart, or 0
    host_skew="i8",  # its maxSkew over hosts, or 0 if it is not spread over them
    zone_skew="i8",
    declares_spread="?",  # its spread is its own, and not kube-scheduler's default
    has_preferences="?",  # it declares a preferred affinity
    previous_replica="i8",
    next_replica="i8",
    next_free="i8",
    requests=_COUNTED,
    example=EXAMPLE,
)

# How much of each row a reading or a ranking touches, for `prefetching`.
HOT_POD_BYTES, HOT_NODE_BYTES = offset_of(POD, "term"), offset_of(NODE, "tags")

TOTALS = record(
    hour="i8",
    node_count="i8",  # each count is one past the highest row ever used
    pod_count="i8",
    free_pods="i8",
    first_free="i8",
    decisions="i8",
    overloads="i8",  # events so far
    sampled_s="f8",  # time of the newest reading learned from
    extender_weight="i8",  # as kube-scheduler is configured
    gpu_columns="i8",  # a bit for each column of requests that counts GPUs
)


class ClusterState(NamedTuple):
    nodes: Records  # NODE
    node_vectors: Records  # VECTOR: the compound vector of each node's pods
    reserved_room: Records  # RESERVED_ROOM: one for each node
    workloads: Records  # WORKLOAD
    task_vectors: Records  # VECTOR: one for each workload
    pods: Records  # POD
    may_end: Bools  # [pod] false while its term is endless. A pass over these is far quicker than over pods
    totals: Records  # TOTALS, one row
    model: Records  # MODEL, one row
    examples: Records  # EXAMPLE
    pairs: Records  # PAIR


def new_state(nodes: int, workloads: int, pods: int) -> ClusterState:
    """Return an empty cluster with room for so many rows."""
    state = ClusterState(
        np.zeros(nodes, NODE),
        np.zeros(nodes, VECTOR),
        np.zeros(nodes, RESERVED_ROOM),
        np.zeros(workloads, WORKLOAD),
        np.zeros(workloads, VECTOR),
        np.zeros(pods, POD),
        np.zeros(pods, np.bool_),
        np.zeros(1, TOTALS),
        np.zeros(1, MODEL),
        np.zeros(EXAMPLE_SLOTS, EXAMPLE),
        np.zeros(PAIR_SLOTS, PAIR),
    )
    state.totals["extender_weight"] = EXTENDER_WEIGHT
    return state


def with_room(state: ClusterState, nodes: int = 0, workloads: int = 0, pods: int = 0) -> ClusterState:
    """Return the same cluster, with room for at least so many rows."""
    wanted = (nodes, nodes, nodes, workloads, workloads, pods, pods, 0, 0, 0, 0)
    return ClusterState(*(_grown(rows, count) for rows, count in zip(state, wanted, strict=True)))


def _grown(rows: Records, count: int) -> Records:
    if count <= len(rows):
        return rows
    larger = np.zeros(max(count, 2 * len(rows)), rows.dtype)
    larger.view(np.uint8)[: rows.nbytes] = rows.view(np.uint8)  # far quicker than field by field
    return larger


def set_terms(state: ClusterState, rows: list[int], **values: float) -> None:
    """Write these fields of TERM for some pods."""
    for name, value in values.items() if rows else ():
        state.pods["term"][name][rows] = value
    state.may_end[rows] = True


def replace_profile(state: ClusterState, row: int, profile: Record) -> None:
    """Take over what was learned elsewhere. Nodes follow at the next `ledger.refresh`."""
    workload = state.workloads[row]
    derived = [(name, np.copy(workload[name])) for name in _DERIVED]
    state.workloads[row] = profile
    for name, value in derived:
        workload[name] = value
    workload["outdated"] = True
