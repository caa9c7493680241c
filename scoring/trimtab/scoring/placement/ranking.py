"""The placement decision: ranks from 0 to 10 for the nodes that kube-scheduler offers."""

import numpy as np

from trimtab.scoring import ledger
from trimtab.scoring.jit import Record, Records, inner_kernel, kernel
from trimtab.scoring.placement import classifier, task_vectors
from trimtab.scoring.placement.match import measure
from trimtab.scoring.placement.overload import is_fresh
from trimtab.scoring.resources import AXIS_COUNT, CPU, HOUR_S, MEMORY
from trimtab.scoring.state import ClusterState

# kube-scheduler multiplies a rank by 10 and by this weight. The best node leads by at least 80 points, which
# beats the stock resource scorers, and leads one with headroom by at most 120, which loses to a preferred
# affinity or a spreading constraint, each worth 200.
EXTENDER_WEIGHT = 2
NO_OPINION, BEST = 0, 10
WITH_HEADROOM, WITHOUT_HEADROOM = (4, 6), (1, 2)

RANKS_PER_MERIT = 2.0
NEGLIGIBLE_RISK = 1e-6
# Bursts keep no calendar, so for a service this much of the weight is spread over the whole week.
ANY_DAY_WEIGHT = 0.5


@kernel
def rank_nodes(
    state: ClusterState, settings: Record, row: int, matches: Records, demand: Record, now_s: float
) -> int:
    """Rank the nodes in `matches` for a waiting pod. Returns the best one's place, or -1 for no opinion."""
    describe_demand(state, settings, row, demand, now_s)
    trust = _classifier_trust(state, settings)
    best, measured = -1, False
    for place in range(len(matches)):
        match = matches[place]
        match.rank = NO_OPINION
        if match.node < 0:
            continue
        node = state.nodes[match.node]
        measure(match, demand, node, state.node_vectors[match.node], settings, now_s)
        match.suspicion = 0.0
        if trust > 0:
            classifier.describe(demand.features, state, settings, row, match.node, now_s)
            chance, chance_by_load = classifier.chances(state.model[0], demand.features)
            match.suspicion = trust * max(0.0, chance - chance_by_load)
        cost = (
            match.risk
            + settings.crowding_weight * match.crowding
            + settings.classifier_weight * match.suspicion
        )
        match.merit = settings.cosine_weight * match.cosine - np.log(cost + NEGLIGIBLE_RISK)
        measured |= is_fresh(node, settings, CPU, now_s) or is_fresh(node, settings, MEMORY, now_s)
        if best < 0 or match.merit > matches[best].merit:
            best = place
    if not measured:
        return -1  # blind, so leave the choice to the stock scorers
    for place in range(len(matches)):
        matches[place].rank = BEST if place == best else _rank_below(matches[place], matches[best], settings)
    return best


@inner_kernel
def _classifier_trust(state: ClusterState, settings: Record) -> float:
    totals = state.totals[0]
    totals.decisions += 1
    exploring = totals.decisions % settings.explore_every == 0
    return float(state.model[0].earned_weight) if settings.classifies and not exploring else 0.0


@inner_kernel
def has_headroom(match: Record, settings: Record) -> bool:
    peak = 0.0
    for axis in range(AXIS_COUNT):
        peak = max(peak, match.peak[axis])
    return bool(peak <= settings.load_limit and match.suspicion < 0.5)


@inner_kernel
def _rank_below(match: Record, best: Record, settings: Record) -> int:
    if match.node < 0:
        return WITH_HEADROOM[0]
    lowest, highest = WITH_HEADROOM if has_headroom(match, settings) else WITHOUT_HEADROOM
    return int(max(lowest, np.ceil(highest - RANKS_PER_MERIT * (best.merit - match.merit))))


@kernel
def describe_demand(state: ClusterState, settings: Record, row: int, demand: Record, now_s: float) -> None:
    ledger.prepare(state, settings, row, now_s)
    pod = state.pods[row]
    workload = state.workloads[pod.workload]
    demand.hours = pod.hours
    demand.requests[CPU], demand.requests[MEMORY] = pod.requests[CPU], pod.requests[MEMORY]
    task_vectors.clear(demand.vector, pod.hours)
    task_vectors.add_demand(demand.vector, pod, workload, state.task_vectors[pod.workload], 1.0)

    life_s = task_vectors.expected_life_s(pod, workload)
    first_hour_s = max(1.0, (state.totals[0].hour + 1) * HOUR_S - now_s)
    alive, survival, hourly_survival = 1.0, np.exp(-first_hour_s / life_s), np.exp(-HOUR_S / life_s)
    even = 0.0 if pod.batch else ANY_DAY_WEIGHT
    for hour in range(pod.hours):
        demand.weight[hour] = (1 - even) * alive * (1 - survival) + even / pod.hours
        alive *= survival
        survival = hourly_survival
