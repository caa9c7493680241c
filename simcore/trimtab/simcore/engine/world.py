"""What only the simulator knows: the trace, true demand, and the queue of events.

Kernels take the parts that they need. `Truth` never reaches a policy, which sees `ClusterState` alone.
"""

from typing import NamedTuple

from trimtab.scoring.cluster.state import ClusterState
from trimtab.scoring.kernels.jit import Records, record
from trimtab.scoring.resources import AXIS_COUNT, Bools, Floats, Ints
from trimtab.simcore.run import BUSIEST
from trimtab.simcore.traces.model import Demands

NOBODY = -1
HEAT_PERIODS = 256
LOAD_STEPS = 8000
ROWS_PER_POD = 2  # in the state: the ledger keeps a stopped stay until a reading no longer shows it
RESTART_S = 60.0  # from a service's stop until its replacement runs, at the soonest
BOOT_S = 180.0  # from an autoscaler's order until the node takes pods
SCAN_S = 60.0  # between an autoscaler's searches for nodes to remove
_BY_AXIS = ("f8", AXIS_COUNT)

# One for each pod of the trace, in order of submission.
TASK = record(
    submit_s="f8",
    duration_s="f8",
    deadline_s="f8",
    start_s="f8",
    end_s="f8",
    node="i8",  # set in advance for a pod that is already running
    moves_to="i8",  # the node planned for it when it was evicted, or NOBODY
    left_row="i8",  # the row in the state that its last stopped stay had
    restart_s="f8",  # it runs no sooner, although it may be bound
    workload="i8",
    series="i8",
    spread_group="i8",  # or 0 if kube-scheduler does not spread it
    shape="i8",
    turn="i8",  # its place by priority, then by submission
    next_waiting="i8",
    runner="i8",  # its row while it runs
    batch="?",
    queued="?",
)

# Pods that every filter treats alike. If the first cannot be placed, neither can the rest.
SHAPE = record(
    priority="i8",
    limits=("f8", 2),
    selector="i8",  # row of `Scheduler.eligible`
    first="i8",
    last="i8",
    refused_requests=("f8", 2),  # cpu and memory of the last pod that found no node, after any right-sizing
    first_released="?",  # a limit has taken the first pod's gate away
)

# A running pod, in the same row as in `ClusterState.pods`.
RUNNER = record(
    task="i8",
    cursor="i8",  # its next row of usage
    cursor_end="i8",
    recorded="?",
    is_stopped="?",  # it is to leave its node now, before its end
    batch="?",
    start_s="f8",
    change_s="f8",  # when its demand next changes
    slowdown="f8",
    demand=_BY_AXIS,
)

HOST = record(
    sound_capacity=_BY_AXIS,  # what the hardware really delivers
    capacity=_BY_AXIS,  # and what is left of that by the faults of the moment
    demand=_BY_AXIS,
    overloaded="?",
    occupied="?",
    idle_cores="f8",  # above this, its owners are disturbed by any preemptible pod
    disturbed_s="f8",  # since when they have been, or NaN
    settled_s="f8",
    overloaded_s="f8",
    peak=_BY_AXIS,
    heat=("f4", (HEAT_PERIODS, BUSIEST + 1)),
)

NODE_EVENT = record(time_s="f8", node="i8", max_pods="f8")  # a node that has gone takes no pods

# A stay of a pod that ended in a stop or, with no task, a spell in which a node's owners were disturbed.
SPELL = record(task="i8", node="i8", start_s="f8", end_s="f8")

TALLY = record(
    first_s="f8",
    measured_from_s="f8",
    period_s="f8",
    excess_s="f8",
    overloads="i8",
    spells="i8",  # rows of `Truth.spells` that are yet to be collected
    delivered=_BY_AXIS,
    histogram_s=("f8", (BUSIEST + 1, LOAD_STEPS)),
)

# kube-scheduler's own view of a node, and that of the baselines' metric collectors.
VIEW = record(
    allocatable=("f8", 2),  # millicores and bytes
    requested=("f8", 2),
    scored_requested=("f8", 2),  # with stand-ins for missing requests
    mean=("f8", 2),  # usage over the window, in cores and bytes
    deviation=("f8", 2),
    changed="?",
)

CLOCK = record(
    now_s="f8",
    busy_s="f8",  # when a pod last came, started or went
    in_flight="i8",  # how many of the first tasks were running before the trace began
    arrived="i8",
    started="i8",
    finished="i8",
    moved="i8",
    node_events="i8",  # how many have happened
    scrapes="i8",
    deliveries="i8",
    next_scrape_s="f8",
    pause_s="f8",  # when the controllers next have their turn
    parked="i8",
    next_branch="i8",  # where the search of `Scheduler.parked` resumes, or 0
    wakes_everyone="?",
    has_reservations="?",  # a queue has filled in `ClusterState.reserved_room`
    changed_nodes="i8",
    next_node="i8",  # where kube-scheduler's search for feasible nodes resumes
    candidates="i8",  # how many it found last time
    series="i8",  # numbers the present run of like pods
    first_in_line="i8",  # the oldest deferred pod, or NOBODY
    first_in_line_s="f8",  # since when
    random=("u8", 2),
)


class Truth(NamedTuple):
    tasks: Records  # TASK
    runners: Records  # RUNNER
    hosts: Records  # HOST
    tally: Records  # TALLY, one row
    ends: Records  # heap of runners
    changes: Records  # heap of hosts, by the next change in their demand
    moved: Ints  # the tasks that have just ended, or just been placed
    node_events: Records  # NODE_EVENT, by time
    spells: Records  # SPELL
    faults: Records  # FAULT
    usage_offsets: Ints
    usage_times_s: Floats
    usage_demands: Demands


class Scheduler(NamedTuple):
    shapes: Records  # SHAPE
    requests: Floats  # [shape, column]
    eligible: Bools  # [selector, node]
    # [branch, column] a binary tree from row 1. Its leaves, by turn, hold the requests of each line's first
    # pod if that found no node, and are otherwise infinite. A branch holds the least of its two halves.
    parked: Floats
    turn_shapes: Ints  # [turn]
    turns: Records  # heap of shapes
    views: Records  # VIEW
    changed_nodes: Ints  # where room has appeared since waiting pods were last tried
    matches: Records  # MATCH, one for each node
    measured: Records  # MATCH, by node
    measured_in: Ints  # [node] the series for which that holds, or NOBODY
    totals: Ints  # the score of each match
    demand: Records  # DEMAND, one row


class Monitoring(NamedTuple):
    """A ring buffer of the usage readings that have yet to reach the policy."""

    times_s: Floats  # [reading]
    pod_counts: Ints  # [reading]
    node_usage: Floats  # [reading, node, axis]
    node_stall: Floats  # [reading, node, axis]
    pod_usage: Floats  # [reading, pod, axis]
    window: Floats  # [node, 2, reading] the cpu and memory that Trimaran averages


class World(NamedTuple):
    state: ClusterState
    truth: Truth
    scheduler: Scheduler
    monitoring: Monitoring
    clock: Records  # CLOCK, one row
