"""One scheduling cycle of kube-scheduler: filter a sample of the nodes, score them, draw among the best."""

from trimtab.scoring.cluster import ledger
from trimtab.scoring.cluster.state import ClusterState
from trimtab.scoring.kernels.jit import Record, inner_kernel
from trimtab.scoring.placement import ranking, spreading, stock
from trimtab.scoring.placement.stock import Pair
from trimtab.scoring.resources import CPU, MEMORY, UNSTATED_BYTES, UNSTATED_CORES
from trimtab.simcore.engine.scheduler import baselines, chance, formulas, series
from trimtab.simcore.engine.scheduler.baselines import KOORDINATOR, TRIMARAN_LVRB, TRIMARAN_TLP
from trimtab.simcore.engine.world import NOBODY, Scheduler, Truth

UNTAINTED_POINTS = 300  # from TaintToleration, for a node that no autoscaler has marked PreferNoSchedule


def nodes_to_find(node_count: int, percentage: int) -> int:
    """Return how many feasible nodes end kube-scheduler's search.

    >>> [nodes_to_find(count, 0) for count in (50, 200, 1000, 5000)]
    [50, 100, 420, 500]
    """
    percentage = percentage or max(5, 50 - node_count // 125)
    return min(node_count, max(100, node_count * percentage // 100))


@inner_kernel
def choose_node(
    scheduler: Scheduler,
    truth: Truth,
    state: ClusterState,
    settings: Record,
    options: Record,
    clock: Record,
    row: int,
    shape: int,
) -> int:
    """Return the node for an enrolled pod, or NOBODY. Candidates' totals are left in `scheduler.totals`."""
    matches, totals, pod = scheduler.matches, scheduler.totals, state.pods[row]
    eligible = scheduler.eligible[scheduler.shapes[shape].selector]
    requests, scored_requests = _whole(pod), _scored(pod)
    found, node_count = 0, len(scheduler.views)
    for _ in range(node_count):
        node = clock.next_node
        clock.next_node = node + 1 if node + 1 < node_count else 0
        if not eligible[node] or not ledger.requests_fit(pod.requests, state.nodes[node], options.columns):
            continue
        view = scheduler.views[node]
        if options.scorer == TRIMARAN_TLP:
            total = baselines.target_load_packing(scheduler, truth, state, options, row, shape, node)
        elif options.scorer == TRIMARAN_LVRB:
            total = baselines.load_variation_risk_balancing(view, state.nodes[node], pod, options)
        else:
            total = _stock_score(view, requests, scored_requests, options)
        if options.scorer == KOORDINATOR:
            score = baselines.load_aware(scheduler, truth, state, options, row, shape, node)
            if score < 0:
                continue
            total += options.load_aware_weight * score
        if options.autoscales and not state.nodes[node].is_leaving:
            total += UNTAINTED_POINTS
        matches[found].node, totals[found] = node, total
        found += 1
        if found == options.nodes_to_find:
            break
    clock.candidates = found
    if pod.spread_group:  # the peers' profiles keep this plugin too
        spreading.score_nodes(state, row, matches[:found], scheduler.demand[0])
        for place in range(found):
            totals[place] += spreading.PLUGIN_WEIGHT * matches[place].spread_score
    if found > 1:  # kube-scheduler asks for no scores when one node is left
        _add_ranks(scheduler, state, settings, options, clock, row)
    return _draw_best(scheduler, clock, found)


@inner_kernel
def _add_ranks(
    scheduler: Scheduler, state: ClusterState, settings: Record, options: Record, clock: Record, row: int
) -> None:
    """Add the extender's points. It leaves out the nodes where the pod would take reserved room."""
    matches, totals, clear = scheduler.matches, scheduler.totals, 0
    for place in range(clock.candidates * clock.has_reservations):
        if not ledger.takes_reserved_room(state, row, matches[place].node, clock.now_s):
            matches[clear].node, matches[place].node = matches[place].node, matches[clear].node
            totals[clear], totals[place], clear = totals[place], totals[clear], clear + 1
    count, best = clear or clock.candidates, NOBODY
    if options.steers:
        series.recall(scheduler, clock, count)
        best = ranking.rank_nodes(state, settings, row, matches[:count], scheduler.demand[0], clock.now_s)
        series.keep(scheduler, clock, count)
    for place in range(count if best != NOBODY or count < clock.candidates else 0):
        rank = ranking.BEST if best == NOBODY else matches[place].rank
        totals[place] += 10 * state.totals[0].extender_weight * rank


@inner_kernel
def account(view: Record, pod: Record, sign: float) -> None:
    requests, scored_requests = _whole(pod), _scored(pod)
    for axis in range(2):
        view.requested[axis] += sign * requests[axis]
        view.scored_requested[axis] += sign * scored_requests[axis]


@inner_kernel
def _stock_score(view: Record, requests: Pair, scored: Pair, options: Record) -> int:
    allocatable = (view.allocatable[CPU], view.allocatable[MEMORY])
    with_pod = (view.scored_requested[CPU] + scored[CPU], view.scored_requested[MEMORY] + scored[MEMORY])
    score = stock.least_allocated(with_pod, allocatable)
    if requests[CPU] == 0 and requests[MEMORY] == 0:
        return score
    before = (view.requested[CPU], view.requested[MEMORY])
    after = (before[CPU] + requests[CPU], before[MEMORY] + requests[MEMORY])
    if options.scores_improvement:
        return score + formulas.balance_improvement(before, after, allocatable)
    return score + stock.balance(after, allocatable)


@inner_kernel
def _whole(pod: Record) -> Pair:
    return formulas.rounded(1000 * pod.requests[CPU]), formulas.rounded(pod.requests[MEMORY])


@inner_kernel
def _scored(pod: Record) -> Pair:
    millicores, memory = _whole(pod)
    return millicores if millicores else 1000 * UNSTATED_CORES, memory if memory else UNSTATED_BYTES


@inner_kernel
def _draw_best(scheduler: Scheduler, clock: Record, found: int) -> int:
    best, ties = -1, 0
    for place in range(found):
        if scheduler.totals[place] > best:
            best, ties = scheduler.totals[place], 0
        ties += scheduler.totals[place] == best
    draw = int(chance.uniform(clock, chance.TIES) * ties)
    for place in range(found):
        if scheduler.totals[place] == best:
            if draw == 0:
                return int(scheduler.matches[place].node)
            draw -= 1
    return NOBODY
