"""Lay a trace and a Policy out as the arrays that the event loop works on."""

import math
from typing import Any

import numpy as np

from trimtab.kube.gpus import gpu_columns
from trimtab.kube.topology import location_of
from trimtab.scoring.cluster.state import MAX_COUNTED, POD_COUNT, ClusterState, new_state
from trimtab.scoring.errors import InputError
from trimtab.scoring.kernels.grouping import group
from trimtab.scoring.kernels.heap import new_heap
from trimtab.scoring.kernels.jit import Record, Records, record_of
from trimtab.scoring.placement.match import DEMAND, MATCH
from trimtab.scoring.policy import Policy
from trimtab.scoring.resources import AXIS_COUNT, CPU, MEMORY, Bools
from trimtab.simcore.engine import world as rows
from trimtab.simcore.engine.arrivals import Arrivals
from trimtab.simcore.engine.scheduler import baselines
from trimtab.simcore.engine.scheduler.kube_scheduler import nodes_to_find
from trimtab.simcore.engine.world import NOBODY, Monitoring, Scheduler, Truth, World
from trimtab.simcore.traces.model import Trace

MAX_SCRAPES = 20_000_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples spread evenly over an interval


def options_of(trace: Trace, policy: Policy, idle_s: float | None = None) -> Record:
    """Return how the simulator plays the parts around `scoring`. `idle_s` is None unless jobs harvest."""
    baseline, simulation, scorer = policy.baseline, policy.simulation, policy.placement.scorer
    learns = policy.steers or baseline.learned_estimates or baseline.right_size_requests or idle_s is not None
    scrapes = len(trace.usage.time_s) > 0 and (
        learns or baseline.low_node_load or scorer not in ("stock", "trimtab")
    )
    settled_s = baselines.TRIMARAN_WINDOW_S + simulation.metrics_delay_seconds + policy.usage.interval_seconds
    if idle_s is not None:
        settled_s += idle_s + policy.usage.interval_seconds
    quiet_s = settled_s + policy.defers * policy.overload.cool_off_seconds if scrapes else 0.0
    autoscales = simulation.autoscaler != "none"
    return record_of(
        scorer=baselines.SCORERS.index(scorer),
        steers=policy.steers and (scrapes or _gpu_columns(trace) > 0),
        learns=learns,
        scrapes=scrapes,
        defers=policy.defers and scrapes,
        filters_by_usage=scorer == "koordinator" or policy.defers or baseline.right_size_requests,
        delay_s=simulation.metrics_delay_seconds,
        quiet_s=max(quiet_s, autoscales * (rows.BOOT_S + 2 * rows.SCAN_S)),
        autoscales=autoscales,
        has_controllers=autoscales or policy.moves_pods or baseline.low_node_load,
        columns=len(trace.resources) + 1,
        nodes_to_find=nodes_to_find(len(trace.nodes), simulation.percentage_of_nodes_to_score),
        scores_improvement=simulation.balanced_allocation == "improvement",
        largest_cores=float(trace.nodes.allocatable[:, CPU].max()),
        largest_bytes=float(trace.nodes.allocatable[:, MEMORY].max()),
        **baseline.model_dump(by_alias=False),
    )


def build(
    trace: Trace,
    arrivals: Arrivals,
    policy: Policy,
    options: Record,
    seed: int,
    warmup_s: float,
) -> World:
    if options.columns > MAX_COUNTED:
        raise InputError(f"the trace counts {len(trace.resources)} resources; the limit is {MAX_COUNTED - 1}")
    tasks = _tasks(trace, arrivals)
    first_s, interval_s = float(tasks["submit_s"][0]), policy.usage.interval_seconds
    span_s = float((tasks["submit_s"] + tasks["duration_s"]).max()) - first_s
    if (options.scrapes or options.autoscales) and span_s / interval_s > MAX_SCRAPES:
        cause = f"{span_s:,.0f} s at one reading every {interval_s:g} s"
        raise InputError(f"{cause} passes the limit of {MAX_SCRAPES:,} readings; raise usage.intervalSeconds")
    clock = np.zeros(1, rows.CLOCK)
    # The cluster is watched before its first pod comes, so that pod meets a reading of idle nodes.
    # The seed sets when in the interval readings are taken.
    watched_s = ((first_s - options.delay_s) // interval_s - seed * _GOLDEN_RATIO % 1) * interval_s
    clock["now_s"], clock["busy_s"], clock["pause_s"] = watched_s, first_s, np.inf
    clock["next_scrape_s"] = watched_s if options.scrapes else np.inf
    clock["first_in_line"], clock["in_flight"] = NOBODY, arrivals.in_flight[arrivals.order].sum()
    clock["random"] = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    scheduler = _scheduler(
        trace, arrivals, tasks, by_workload=bool(options.filters_by_usage and options.learns)
    )
    pod_rows = rows.ROWS_PER_POD * len(tasks) + 1
    truth = _truth(trace, tasks, pod_rows, warmup_s)
    state = _state(trace, pod_rows)
    state.totals["sampled_s"] = watched_s
    return World(state, truth, scheduler, _monitoring(trace, policy, pod_rows), clock)


def _tasks(trace: Trace, arrivals: Arrivals) -> Records:
    pods, order = trace.pods, arrivals.order
    tasks = np.zeros(len(order), rows.TASK)
    tasks["submit_s"], tasks["duration_s"] = arrivals.submit_s[order], arrivals.duration_s[order]
    tasks["deadline_s"] = np.nan_to_num(pods.estimate_s[order], nan=np.inf)
    tasks["start_s"] = tasks["end_s"] = np.nan
    tasks["moves_to"], tasks["restart_s"] = NOBODY, -np.inf
    tasks["node"] = np.where(arrivals.in_flight, pods.recorded_node, NOBODY)[order]
    tasks["workload"], tasks["series"] = pods.workload.codes[order], pods.series[order]
    tasks["batch"], tasks["spread_group"] = pods.is_batch[order], pods.spread_numbers[order]
    return tasks


def _state(trace: Trace, pod_rows: int) -> ClusterState:
    nodes = trace.nodes
    state = new_state(len(nodes), len(trace.pods.workload.values), pod_rows)
    state.totals["node_count"], state.totals["gpu_columns"] = len(nodes), _gpu_columns(trace)
    state.nodes["capacity"] = np.nan_to_num(nodes.capacity)
    allocatable = np.insert(nodes.allocatable, POD_COUNT, nodes.max_pods, axis=1)
    state.nodes["allocatable"][:, : allocatable.shape[1]] = allocatable
    state.workloads["tag"] = np.arange(len(state.workloads))
    state.nodes["zone"], state.nodes["rack"] = np.array([location_of(labels) for labels in nodes.labels]).T
    return state


def _gpu_columns(trace: Trace) -> int:
    return gpu_columns((name, column) for column, name in enumerate(trace.resources[2:], POD_COUNT + 1))


def _truth(trace: Trace, tasks: Records, pod_rows: int, warmup_s: float) -> Truth:
    hosts, tally = np.zeros(len(trace.nodes), rows.HOST), np.zeros(1, rows.TALLY)
    hosts["capacity"] = hosts["sound_capacity"] = np.nan_to_num(trace.nodes.true_capacity)
    tally["first_s"] = first_s = tasks["submit_s"][0]
    tally["measured_from_s"] = first_s + warmup_s
    span_s = (tasks["submit_s"] + tasks["duration_s"]).max() - first_s
    tally["period_s"] = max(1.0, math.ceil(span_s / rows.HEAT_PERIODS))
    usage: tuple[Any, ...] = (trace.usage.offsets, trace.usage.time_s, trace.usage.demand)
    # numba would compile everything again for a read-only array.
    offsets, times_s, demands = (np.require(column, requirements=["C", "W"]) for column in usage)
    runners = np.zeros(pod_rows, rows.RUNNER)
    moved = np.zeros(len(tasks), np.int64)
    heaps = new_heap(len(runners)), new_heap(len(hosts))
    hosts["idle_cores"], hosts["disturbed_s"] = np.inf, np.nan
    events = _node_events(trace, first_s), np.zeros(4 * (len(tasks) + len(hosts)), rows.SPELL), trace.faults
    return Truth(tasks, runners, hosts, tally, *heaps, moved, *events, offsets, times_s, demands)


def _node_events(trace: Trace, first_s: float) -> Records:
    """Return the comings and goings of nodes. One that comes later is taken away as the trace begins."""
    nodes, events = trace.nodes, []
    for node in np.flatnonzero(nodes.come_or_go):
        start_s, end_s = nodes.start_s[node], nodes.end_s[node]
        events += [(first_s, node, 0), (start_s, node, nodes.max_pods[node])] if start_s > first_s else []
        events += [] if np.isnan(end_s) else [(max(first_s, end_s), node, 0)]
    return np.array(sorted(events, key=lambda event: event[0]), rows.NODE_EVENT)


def _scheduler(trace: Trace, arrivals: Arrivals, tasks: Records, by_workload: bool) -> Scheduler:
    pods, nodes, order = trace.pods, trace.nodes, arrivals.order
    traits: list[Any] = [*pods.requests.T, *np.nan_to_num(pods.limits).T, pods.priority, pods.selector.codes]
    traits += [pods.is_batch, arrivals.in_flight, *([pods.workload.codes] if by_workload else [])]
    tasks["shape"], examples = group([trait[order] for trait in traits])
    examples = order[examples]

    shapes = np.zeros(len(examples), rows.SHAPE)
    # Pods that are already running take their places before anything else.
    shapes["priority"] = np.where(arrivals.in_flight[examples], 2**40, pods.priority[examples])
    shapes["limits"], shapes["first"] = np.nan_to_num(pods.limits[examples]), NOBODY
    shapes["selector"] = pods.selector.codes[examples] + 1
    by_turn = np.argsort(-shapes["priority"][tasks["shape"]], kind="stable")
    leaves = 1 << (len(tasks) - 1).bit_length()
    tasks["turn"][by_turn] = np.arange(len(tasks))
    views = np.zeros(len(nodes), rows.VIEW)
    views["allocatable"] = np.round(nodes.allocatable[:, :2] * [1000, 1])
    return Scheduler(
        shapes=shapes,
        requests=np.ascontiguousarray(np.insert(pods.requests[examples], POD_COUNT, 1, axis=1), np.float64),
        eligible=eligibility(trace),
        parked=np.full((2 * leaves, len(trace.resources) + 1), np.inf),
        turn_shapes=np.pad(tasks["shape"][by_turn], (0, leaves - len(tasks))),
        turns=new_heap(len(shapes)),
        views=views,
        changed_nodes=np.zeros(len(nodes), np.int64),
        matches=np.zeros(len(nodes), MATCH),
        measured=np.zeros(len(nodes), MATCH),
        measured_in=np.full(len(nodes), NOBODY),
        totals=np.zeros(len(nodes), np.int64),
        demand=np.zeros(1, DEMAND),
    )


def eligibility(trace: Trace) -> Bools:
    """Return which nodes meet each selector of the trace. Row 0 is for pods with no selector."""
    having: dict[tuple[str, str], list[int]] = {}
    for node, labels in enumerate(trace.nodes.labels):
        for label in labels.items():
            having.setdefault(label, []).append(node)
    selectors = [{}, *trace.pods.selector.values]
    met = np.zeros((len(selectors), len(trace.nodes)), np.int16)
    for row, selector in enumerate(selectors):
        for label in selector.items():
            met[row, having.get(label, [])] += 1
    return np.asarray(met == np.array([len(selector) for selector in selectors])[:, None])


def _monitoring(trace: Trace, policy: Policy, pod_rows: int) -> Monitoring:
    interval_s, nodes = policy.usage.interval_seconds, len(trace.nodes)
    ring = int(policy.simulation.metrics_delay_seconds // interval_s) + 2
    return Monitoring(
        times_s=np.zeros(ring),
        pod_counts=np.zeros(ring, np.int64),
        node_usage=np.zeros((ring, nodes, AXIS_COUNT)),
        node_stall=np.zeros((ring, nodes, AXIS_COUNT)),
        pod_usage=np.zeros((ring, pod_rows, AXIS_COUNT)),
        window=np.zeros((nodes, 2, math.ceil(baselines.TRIMARAN_WINDOW_S / interval_s))),
    )
