"""The placement decision: ranks from 0 to 10 for the nodes that kube-scheduler offers."""

import numpy as np

from trimtab.scoring.cluster import ledger
from trimtab.scoring.cluster.learning import classifier, task_vectors
from trimtab.scoring.cluster.learning.overload import is_fresh
from trimtab.scoring.cluster.state import EXTENDER_WEIGHT as EXTENDER_WEIGHT
from trimtab.scoring.cluster.state import ClusterState
from trimtab.scoring.kernels.jit import Record, Records, inner_kernel, kernel
from trimtab.scoring.placement import sparing, spreading
from trimtab.scoring.placement.match import BASE_SPREAD, measure, prefetch_node
from trimtab.scoring.resources import AXIS_COUNT, CPU, HOUR_S, MEMORY

# kube-scheduler gives a rank 10 points times the extender's weight. Its resource scorers differ by 150 at
# most, and seldom by 80. A preferred affinity and a soft spread are each worth up to 200.
NO_OPINION, BEST = 0, 10
# At the chart's weight, the lowest rank is 360 points behind: more than a spread and the resource scorers.
LOW_RANKS = (1, 2)
# How many points the best node leads the shortlisted ones by, which a preferred affinity outweighs.
LEAD_POINTS = (80, 120)
# A replica's preferred affinity has the spread to outweigh as well.
REPLICA_LEAD_POINTS = (40, 40)
LIGHTEST_WEIGHT = 2  # at which those leads still fit between the ranks

RANKS_PER_MERIT = 2.0
POINTS_PER_MERIT = 40.0
CLOSE_MERIT = float(np.log(2))  # twice the cost
NEGLIGIBLE_RISK = 1e-6
# Bursts keep no calendar, so for a service this much of the weight is spread over the whole week.
ANY_DAY_WEIGHT = 0.5
NODES_AHEAD = 2


@kernel
def rank_nodes(
    state: ClusterState, settings: Record, row: int, matches: Records, demand: Record, now_s: float
) -> int:
    """Rank the nodes in `matches` for a waiting pod. Returns the best one's place, or -1 for no opinion."""
    best, is_measured = _judge_merits(state, settings, row, matches, demand, now_s)
    pod, weight = state.pods[row], state.totals[0].extender_weight
    spares_some = sparing.mark(state, settings, pod, matches)
    if best < 0 or not (is_measured or sparing.needs_no_readings(state, settings, pod, matches)):
        return -1  # blind, so leave the choice to the stock scorers
    _shortlist(matches, matches[best], pod, settings)
    has_siblings = spreading.score_nodes(state, row, matches, demand)
    if has_siblings or spares_some:
        best = _best_shortlisted(matches, has_siblings)
    lead_points = REPLICA_LEAD_POINTS if has_siblings and pod.has_preferences else LEAD_POINTS
    for match in matches:
        merit_behind = max(0.0, matches[best].merit - match.merit) if match.node >= 0 else np.inf
        if match.node < 0 or match.is_shortlisted:
            match.rank = _high_rank(merit_behind, lead_points, weight)
        else:
            match.rank = _low_rank(match, merit_behind, pod, spares_some)
    matches[best].rank = BEST
    return best


@inner_kernel
def _judge_merits(
    state: ClusterState, settings: Record, row: int, matches: Records, demand: Record, now_s: float
) -> tuple[int, bool]:
    """Fill in each match's terms. Return the place with the most merit, and whether any node is measured."""
    describe_demand(state, settings, row, demand, now_s)
    trust = _classifier_trust(state, settings)
    best, measured = -1, False
    for place in range(len(matches)):
        match = matches[place]
        match.rank = NO_OPINION
        if match.node < 0:
            continue
        node, suspicion = state.nodes[match.node], 0.0
        if trust > 0:
            classifier.describe(demand.features, state, settings, row, match.node, now_s)
            chance, chance_by_load = classifier.chances(state.model[0], demand.features)
            suspicion = trust * max(0.0, chance - chance_by_load)
        if not match.is_recalled:
            later = matches[min(place + NODES_AHEAD, len(matches) - 1)].node
            prefetch_node(state.nodes[later], state.node_vectors[later])
            measure(match, demand, node, state.node_vectors[match.node], settings, now_s)
        if not match.is_recalled or suspicion != match.suspicion:
            _weigh(match, settings, suspicion)
        measured = measured or is_fresh(node, settings, CPU, now_s) or is_fresh(node, settings, MEMORY, now_s)
        if best < 0 or match.merit > matches[best].merit:
            best = place
    return best, measured


@inner_kernel
def _weigh(match: Record, settings: Record, suspicion: float) -> None:
    cost = match.risk + settings.crowding_weight * match.crowding + settings.classifier_weight * suspicion
    match.merit = settings.cosine_weight * match.cosine - np.log(cost + NEGLIGIBLE_RISK)
    match.suspicion = suspicion
    match.has_headroom = _stays_under(match, settings.load_limit)


@inner_kernel
def _classifier_trust(state: ClusterState, settings: Record) -> float:
    totals = state.totals[0]
    totals.decisions += 1
    exploring = totals.decisions % settings.explore_every == 0
    return float(state.model[0].earned_weight) if settings.classifies and not exploring else 0.0


@inner_kernel
def _stays_under(match: Record, limit: float) -> bool:
    peak = 0.0
    for axis in range(AXIS_COUNT):
        peak = max(peak, match.peak[axis])
    return bool(peak <= limit and match.suspicion < 0.5)


@inner_kernel
def _shortlist(matches: Records, fittest: Record, pod: Record, settings: Record) -> None:
    """Mark the nodes among which spreading and preferences may choose, by the first test that any passes."""
    # Spreading fills nodes whatever their merit, so it first leaves room for the forecast's error.
    if pod.spread_group and _mark_under(matches, (1 - BASE_SPREAD) * settings.load_limit):
        return
    if _mark_under(matches, settings.load_limit):
        return
    for match in matches:
        match.is_shortlisted = match.node >= 0 and match.merit >= fittest.merit - CLOSE_MERIT


@inner_kernel
def _mark_under(matches: Records, limit: float) -> bool:
    found = False
    for match in matches:
        match.is_shortlisted = match.node >= 0 and not match.spared and _stays_under(match, limit)
        found |= match.is_shortlisted
    return found


@inner_kernel
def _best_shortlisted(matches: Records, has_siblings: bool) -> int:
    """Return the place of the shortlisted node furthest from the pod's siblings. Merit breaks ties."""
    best, best_score, best_merit = 0, -1, -np.inf
    for place in range(len(matches)):
        score, merit = matches[place].spread_score if has_siblings else 0, matches[place].merit
        is_better = score > best_score or (score == best_score and merit > best_merit)
        if is_better and matches[place].is_shortlisted:
            best, best_score, best_merit = place, score, merit
    return best


@inner_kernel
def _high_rank(merit_behind: float, lead_points: tuple[int, int], extender_weight: int) -> int:
    points = min(lead_points[1], lead_points[0] + POINTS_PER_MERIT * merit_behind)
    points_per_rank = 10 * min(max(extender_weight, LIGHTEST_WEIGHT), EXTENDER_WEIGHT)
    return BEST - int(points / points_per_rank)


@inner_kernel
def _low_rank(match: Record, merit_behind: float, pod: Record, spares_some: bool) -> int:
    lowest, highest = LOW_RANKS
    if spares_some and not match.has_headroom:
        return lowest  # a node that is only spared is the better second choice
    return lowest if pod.spread_group else int(max(lowest, np.ceil(highest - RANKS_PER_MERIT * merit_behind)))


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
