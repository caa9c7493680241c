"""The ledger of pods: each is charged to a node from the moment it is scored until it leaves.

A pod goes from WAITING to BOOKED to BOUND to LEFT, and may skip BOOKED. A row that has LEFT is kept until
a reading no longer includes the pod, so that its load is taken off the node exactly once.
"""

import numpy as np

from trimtab.scoring.cluster.fit import exceeds
from trimtab.scoring.cluster.learning import labels, profiles, task_vectors
from trimtab.scoring.cluster.state import (
    BOOKED,
    BOUND,
    FREE,
    LEFT,
    MAX_COUNTED,
    NEIGHBOURS,
    WAITING,
    ClusterState,
)
from trimtab.scoring.kernels.jit import Record, Records, inner_kernel, kernel
from trimtab.scoring.kernels.prefetching import prefetch_ahead
from trimtab.scoring.resources import AXIS_COUNT, HOUR_S, WEEK_HOURS, Bools, Floats, Ints


@kernel
def enrol(state: ClusterState, workload: int, requests: Floats, batch: bool, deadline_s: float) -> int:
    """Give a waiting pod a row. The caller makes sure that `state.pods` has room for one more."""
    totals = state.totals[0]
    if totals.free_pods:
        row = totals.first_free
        totals.first_free = state.pods[row].next_free
        totals.free_pods -= 1
    else:
        row = totals.pod_count
        totals.pod_count += 1
    pod = state.pods[row]
    pod.status, pod.workload, pod.node = WAITING, workload, -1
    pod.on_trial, pod.data_zone, pod.data_rack = False, 0, 0
    pod.spread_group, pod.declares_spread, pod.has_preferences = 0, False, False
    pod.batch, pod.deadline_s, term = batch, deadline_s, pod.term
    term.estimate_s, term.limit_s = np.nan if batch and deadline_s == np.inf else deadline_s, deadline_s
    term.start_s, term.gone_by_s, term.job, term.is_preemptible = np.nan, np.inf, 0, False
    state.may_end[row] = term.estimate_s != np.inf
    for axis in range(AXIS_COUNT):
        pod.sampled[axis] = False
    for column in range(MAX_COUNTED):
        pod.requests[column] = requests[column] if column < len(requests) else 0.0
    return int(row)


@kernel
def book(state: ClusterState, settings: Record, row: int, node_row: int, now_s: float) -> None:
    """Charge a pod to the node where it is expected to land, in place of any earlier booking."""
    unbook(state, row)
    pod, node = state.pods[row], state.nodes[node_row]
    workload = state.workloads[pod.workload]
    prepare(state, settings, row, now_s)
    labels.predict(state, settings, row, node_row, now_s)
    pod.status, pod.node, pod.since_s = BOOKED, node_row, now_s
    workload.pods += 1
    workload.peer_zone, workload.peer_rack = node.zone, node.rack
    pod.tag = workload.tag
    _link(state.pods, node, row)
    if pod.spread_group:
        _link_replica(state.pods, workload, row)
    _charge(state, pod, 1.0)
    for axis in range(AXIS_COUNT):
        pod.measured[axis] = 0.0
        pod.present[axis] = pod.expected[axis]
        node.present[axis] += pod.present[axis]


@kernel
def book_places(
    state: ClusterState, settings: Record, like: int, node_rows: Ints, rows: Ints, now_s: float
) -> None:
    """Book room for pods that are admitted and do not exist yet, each like the waiting pod `like`."""
    model = state.pods[like]
    for place in range(len(node_rows)):
        rows[place] = enrol(state, model.workload, model.requests, model.batch, model.deadline_s)
        book(state, settings, rows[place], node_rows[place], now_s)
        state.pods[rows[place]].on_trial = False


@kernel
def bind(state: ClusterState, settings: Record, row: int, node_row: int, since_s: float) -> None:
    """Record where a pod really landed, which corrects a booking that guessed wrong."""
    pod = state.pods[row]
    if pod.status != BOOKED or pod.node != node_row:
        book(state, settings, row, node_row, since_s)
    pod.status = BOUND


@kernel
def release(state: ClusterState, row: int, now_s: float) -> None:
    """Take off a pod that has ended, was deleted, or never arrived where it was booked."""
    pod = state.pods[row]
    was_bound = pod.status == BOUND
    unbook(state, row)
    if was_bound:
        profiles.learn_life(state.workloads[pod.workload], now_s - pod.since_s)
        pod.status, pod.left_s = LEFT, now_s
    else:
        forget(state, row)


@kernel
def resize(state: ClusterState, row: int, requests: Floats) -> None:
    """Change the requests of a bound pod."""
    pod = state.pods[row]
    _charge(state, pod, -1.0)
    for column in range(len(requests)):
        pod.requests[column] = requests[column]
    _charge(state, pod, 1.0)


@kernel
def unbook(state: ClusterState, row: int) -> None:
    pod = state.pods[row]
    if not is_charged(pod):
        return
    node = state.nodes[pod.node]
    _charge(state, pod, -1.0)
    _unlink(state.pods, node, row)
    if pod.spread_group:
        _unlink_replica(state.pods, state.workloads[pod.workload], pod)
    state.workloads[pod.workload].pods -= 1
    for axis in range(AXIS_COUNT):
        node.present[axis] = max(0.0, node.present[axis] - pod.present[axis])
    pod.status = WAITING


@inner_kernel
def forget(state: ClusterState, row: int) -> None:
    totals = state.totals[0]
    state.pods[row].status = FREE
    state.pods[row].next_free = totals.first_free
    totals.first_free = row
    totals.free_pods += 1


@kernel
def requests_fit(requests: Floats, node: Record, columns: int) -> bool:
    """Whether a node has room for these requests, which is all that kube-scheduler asks."""
    for column in range(columns):
        if exceeds(requests[column], node.allocatable[column] - node.requested[column]):
            return False
    return True


@inner_kernel
def takes_reserved_room(state: ClusterState, row: int, node_row: int, now_s: float) -> bool:
    """Whether a pod on this node would take room that a queue counts on."""
    pod, room, too_large = state.pods[row], state.reserved_room[node_row], False
    if room.is_reserved and room.from_s < now_s + pod.deadline_s:
        for column in range(MAX_COUNTED):
            too_large |= exceeds(pod.requests[column], room.spare[column])
    return too_large


@kernel
def find_unreserved(state: ClusterState, row: int, node_rows: Ints, clear: Bools, now_s: float) -> int:
    """Mark and count the nodes where a pod would take no reserved room. An unknown node has the row -1."""
    count = 0
    for place, node_row in enumerate(node_rows):
        clear[place] = node_row < 0 or not takes_reserved_room(state, row, node_row, now_s)
        count += clear[place]
    return count


@inner_kernel
def is_charged(pod: Record) -> bool:
    return bool(pod.status == BOOKED or pod.status == BOUND)


@inner_kernel
def prepare(state: ClusterState, settings: Record, row: int, now_s: float) -> None:
    """Bring a waiting pod's TaskVector and horizon up to date."""
    pod, hour = state.pods[row], state.totals[0].hour
    workload = state.workloads[pod.workload]
    if workload.pods == 0 and (workload.outdated or workload.vector_hour != hour):
        task_vectors.project(workload, state.task_vectors[pod.workload], settings, hour)
    _set_horizon(state, pod, now_s)


@kernel
def refresh(state: ClusterState, settings: Record, now_s: float) -> None:
    """Charge nodes with new vectors: all when the hour turns, else those whose profile has changed."""
    totals = state.totals[0]
    if turn_hour(state, now_s):
        renew_vectors(state, settings, 0, len(state.workloads))
        recharge_nodes(state, 0, totals.node_count, now_s)
        return
    lifted = False
    for row in range(totals.pod_count):
        pod = state.pods[row]
        prefetch_ahead(state.pods, row, 1)
        if is_charged(pod) and state.workloads[pod.workload].outdated:
            state.workloads[pod.workload].pods -= 1
            pod.status = -pod.status  # lifted until its workload's vector has been replaced
            _charge(state, pod, -1.0)
            lifted = True
    for row in range(totals.pod_count if lifted else 0):
        pod = state.pods[row]
        if pod.status < 0:
            pod.status = -pod.status
            prepare(state, settings, row, now_s)
            state.workloads[pod.workload].pods += 1
            _charge(state, pod, 1.0)


@kernel
def turn_hour(state: ClusterState, now_s: float) -> bool:
    """Begin a new hour if one is due. Then all vectors must be renewed, and after that all nodes recharged.

    Both may go in slices, with pods booked and released in between: a recharge wipes out what they get wrong.
    """
    totals = state.totals[0]
    before, totals.hour = totals.hour, int(now_s // HOUR_S)
    return bool(totals.hour != before)


@kernel
def renew_vectors(state: ClusterState, settings: Record, first: int, end: int) -> None:
    """Project the profiles of these rows of workloads onto the present hour, where they have pods."""
    for row in range(first, min(end, len(state.workloads))):
        if state.workloads[row].pods:
            task_vectors.project(
                state.workloads[row], state.task_vectors[row], settings, state.totals[0].hour
            )


@kernel
def recharge_nodes(state: ClusterState, first: int, end: int, now_s: float) -> None:
    """Add up these rows of nodes afresh from their pods, which also sheds rounding error."""
    totals = state.totals[0]
    for node_row in range(first, min(end, totals.node_count)):
        task_vectors.clear(state.node_vectors[node_row], WEEK_HOURS)
        for column in range(MAX_COUNTED):
            state.nodes[node_row].requested[column] = 0.0
        for axis in range(AXIS_COUNT):
            state.nodes[node_row].guessed[axis] = 0.0
    for row in range(totals.pod_count):
        pod = state.pods[row]
        prefetch_ahead(state.pods, row, 1)
        if first <= pod.node < end and is_charged(pod):
            _set_horizon(state, pod, now_s)
            _charge(state, pod, 1.0)


@inner_kernel
def _set_horizon(state: ClusterState, pod: Record, now_s: float) -> None:
    into_hour_s = max(0.0, now_s - state.totals[0].hour * HOUR_S)
    pod.hours = task_vectors.horizon_hours(pod, state.workloads[pod.workload], into_hour_s)


@inner_kernel
def _charge(state: ClusterState, pod: Record, sign: float) -> None:
    workload, vector = state.workloads[pod.workload], state.task_vectors[pod.workload]
    task_vectors.add_demand(state.node_vectors[pod.node], pod, workload, vector, sign)
    for axis in range(AXIS_COUNT):
        pod.expected[axis] = task_vectors.expected_now(pod, workload, vector, axis)
        state.nodes[pod.node].guessed[axis] += sign * task_vectors.guessed(pod, workload, axis)
    for column in range(MAX_COUNTED):
        state.nodes[pod.node].requested[column] += sign * pod.requests[column]


@inner_kernel
def _link(pods: Records, node: Record, row: int) -> None:
    pod = pods[row]
    pod.older, pod.newer = (node.newest, pods[node.newest].newer) if node.pod_count else (row, row)
    pods[pod.older].newer = pods[pod.newer].older = node.newest = row
    node.pod_count += 1
    _list_tags(pods, node)


@inner_kernel
def _unlink(pods: Records, node: Record, row: int) -> None:
    pod = pods[row]
    pods[pod.older].newer, pods[pod.newer].older = pod.newer, pod.older
    if node.newest == row:
        node.newest = pod.older
    node.pod_count -= 1
    _list_tags(pods, node)


@inner_kernel
def _link_replica(pods: Records, workload: Record, row: int) -> None:
    pods[row].previous_replica, pods[row].next_replica = 0, workload.first_replica
    if workload.first_replica:
        pods[workload.first_replica - 1].previous_replica = row + 1
    workload.first_replica = row + 1


@inner_kernel
def _unlink_replica(pods: Records, workload: Record, pod: Record) -> None:
    if pod.previous_replica:
        pods[pod.previous_replica - 1].next_replica = pod.next_replica
    else:
        workload.first_replica = pod.next_replica
    if pod.next_replica:
        pods[pod.next_replica - 1].previous_replica = pod.previous_replica


@inner_kernel
def _list_tags(pods: Records, node: Record) -> None:
    row = node.newest
    for place in range(min(node.pod_count, NEIGHBOURS)):
        node.tags[place], row = pods[row].tag, pods[row].older
