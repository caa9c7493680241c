"""What a policy gets to see: usage as it was delivered, at intervals, and late."""

import numpy as np

from trimtab.scoring.cluster import observation
from trimtab.scoring.cluster.state import BOUND, ClusterState
from trimtab.scoring.kernels.jit import Record, Records, inner_kernel
from trimtab.scoring.kernels.prefetching import prefetch_ahead
from trimtab.scoring.resources import AXIS_COUNT
from trimtab.simcore.engine.nodes import tally
from trimtab.simcore.engine.scheduler import chance
from trimtab.simcore.engine.world import Monitoring, Truth

# Real readings are less exact than this. Without it, a policy that leaves no ties would give one run for
# every seed, and a comparison would take its luck for certainty.
JITTER = 0.002


@inner_kernel
def scrape(monitoring: Monitoring, truth: Truth, state: ClusterState, clock: Record) -> None:
    slot = clock.scrapes % len(monitoring.times_s)
    clock.scrapes += 1
    monitoring.times_s[slot] = clock.now_s
    monitoring.pod_counts[slot] = state.totals[0].pod_count
    stall = monitoring.node_stall[slot]
    for node in range(len(truth.hosts)):
        host, jitter = truth.hosts[node], 1 - JITTER * chance.uniform(clock, chance.NOISE)
        for axis in range(AXIS_COUNT):
            stall[node, axis] = 1 - 1 / max(1.0, tally.load(host, axis))
            monitoring.node_usage[slot, node, axis] = host.demand[axis] * (1 - stall[node, axis]) * jitter
    for row in range(state.totals[0].pod_count):
        pod, runner = state.pods[row], truth.runners[row]
        prefetch_ahead(state.pods, row, 1)
        seen = pod.status == BOUND and runner.recorded and runner.start_s <= clock.now_s
        for axis in range(AXIS_COUNT):
            delivered = runner.demand[axis] * (1 - stall[pod.node, axis]) if seen else np.nan
            monitoring.pod_usage[slot, row, axis] = delivered


@inner_kernel
def next_delivery_s(monitoring: Monitoring, clock: Record, options: Record) -> float:
    if clock.deliveries == clock.scrapes:
        return np.inf
    return float(monitoring.times_s[clock.deliveries % len(monitoring.times_s)] + options.delay_s)


@inner_kernel
def deliver(monitoring: Monitoring, clock: Record) -> observation.Reading:
    """Return the oldest reading that the policy has not seen."""
    slot = clock.deliveries % len(monitoring.times_s)
    clock.deliveries += 1
    return observation.Reading(
        monitoring.times_s[slot],
        monitoring.node_usage[slot],
        monitoring.node_stall[slot],
        monitoring.pod_usage[slot][: monitoring.pod_counts[slot]],
    )


@inner_kernel
def average(monitoring: Monitoring, state: ClusterState, views: Records, clock: Record) -> None:
    """Bring the mean and deviation over Trimaran's window up to the reading just delivered."""
    length = monitoring.window.shape[2]
    count = min(clock.deliveries, length)
    for node in range(len(views)):
        for axis in range(2):
            window = monitoring.window[node, axis]
            window[(clock.deliveries - 1) % length] = state.nodes[node].measured[axis]
            total = squares = 0.0
            for index in range(count):
                total += window[index]
                squares += window[index] ** 2
            views[node].mean[axis] = total / count
            views[node].deviation[axis] = np.sqrt(max(0.0, squares / count - (total / count) ** 2))
