"""Who starts and who stops in a pool that teams share.

Each team first gets what the discipline would give it on nodes of its own. Room that is left is lent, by
the same discipline. Reservations are made anew in each cycle.
"""

import numpy as np

from trimtab.scoring.kernels.jit import Record, compact_kernel, hot_kernel
from trimtab.scoring.queueing import lifecycle
from trimtab.scoring.queueing.model import (
    BORROWING,
    FIRST_TEAM,
    GUARANTEED,
    NO_TEAM,
    NOBODY,
    OWED,
    RECLAIMED,
    WAITING,
    Queue,
)
from trimtab.scoring.queueing.plan import capacity
from trimtab.scoring.queueing.sharing import accounts, cells, census, enforcing, home, limits, stops, views
from trimtab.scoring.queueing.sharing.model import Sharing


@compact_kernel
def schedule(queue: Queue, rules: Record, sharing: Sharing) -> None:
    """Add the jobs that start now to `queue.admitted`, and those that must stop to `queue.stopped`."""
    state, teams = sharing.state[0], sharing.teams

    # 1. Find out which running jobs are guaranteed, and which waiting ones the limits allow.
    census.find_homes(queue, sharing)
    for number in range(FIRST_TEAM, state.teams):
        limits.apply(queue, sharing, teams[number])

    # 2. Start what each team's guarantee has room for, and take that room back from borrowers.
    for number in range(FIRST_TEAM, state.teams):
        _start_at_home(queue, rules, sharing, number)

    # 3. Keep the next room there is for the jobs that have a right to some.
    for place in range(queue.line[0].waiting):
        if queue.jobs[queue.waiting[place]].standing == OWED:
            _serve_first(queue, rules, sharing, queue.waiting[place])

    # 4. Lend what is left.
    _lend(queue, rules, sharing)

    # 5. Let each team's first jobs stop overruns and lower priorities, if the administrator allows that.
    for number in range(NO_TEAM, state.teams * (rules.preempts_lower or rules.stops_overruns)):
        _make_way(queue, rules, sharing, number)

    views.drop_claims(queue.plan, sharing, 0)
    lifecycle.drop_gone(queue, queue.line[0].waiting)
    accounts.note_use(sharing, queue.plan.pool[0])


@compact_kernel
def admit(queue: Queue, sharing: Sharing, row: int, standing: int) -> None:
    """Admit a job that has just taken its room in the pool's plan."""
    job, team, mark = queue.jobs[row], sharing.teams[queue.jobs[row].team], sharing.marks[row]
    if team.first_waiting == row:
        team.first_waiting = mark.next
    else:
        before = team.first_waiting
        while sharing.marks[before].next != row:
            before = sharing.marks[before].next
        sharing.marks[before].next = mark.next
    team.owed = NOBODY if team.owed == row else team.owed
    lifecycle.give_ticket(queue, row)
    census.enlist(queue.plan, sharing.state[0], sharing.teams, sharing.marks, row)
    mark.is_new = True
    job.standing = (
        GUARANTEED if standing == GUARANTEED and cells.move_in(queue.plan, sharing, row) else BORROWING
    )


@compact_kernel
def _start_at_home(queue: Queue, rules: Record, sharing: Sharing, number: int) -> None:
    team, plan, now_s = sharing.teams[number], queue.plan, queue.plan.pool[0].now_s
    waiting, might_start = home.list_waiting(queue, rules, sharing, team, now_s), False
    for place in range(waiting):
        might_start |= census.fits_guarantee(
            team, sharing.marks[sharing.waiting[place]], plan.pool[0].columns, True
        )
    if might_start:
        home.lay_out(queue, rules, sharing, number, waiting)
    for part in range(team.first_part, team.end_part):
        sharing.parts[part].is_awaited = False
    if might_start:
        own = views.own_plan(queue, sharing, team.end_part - team.first_part)
        for place in range(views.choose(views.shown_on(queue, sharing, own), rules, waiting)):
            _give_room(queue, rules, sharing, sharing.admitted[place])
    cells.float_unused(sharing.parts, sharing.hosts, team)


@compact_kernel
def _give_room(queue: Queue, rules: Record, sharing: Sharing, row: int) -> None:
    """Start a job on the nodes that its team's plan gave it, or have the borrowers there leave."""
    job, plan, now_s = queue.jobs[row], queue.plan, queue.plan.pool[0].now_s
    home.to_pool(queue, sharing, row, False)
    if capacity.fits_own_nodes(plan, job, now_s):
        views.hold_job(plan, row, 1)
        admit(queue, sharing, row, GUARANTEED)
    elif rules.reclaims and _reclaim(queue, rules, sharing, row):
        home.to_pool(queue, sharing, row, True)
        views.claim(plan, sharing, row, now_s)
        sharing.marks[row].is_entitled = True
    else:
        job.standing = OWED


@compact_kernel
def _reclaim(queue: Queue, rules: Record, sharing: Sharing, row: int) -> bool:
    """Stop the borrowers that keep a job off its nodes, and return whether it will then fit."""
    plan, hosts, now_s = queue.plan, sharing.hosts, queue.plan.pool[0].now_s
    for node in range(len(plan.nodes)):
        hosts[node].is_wanted = False
    _visit_nodes(queue, sharing, row, True)
    for number in range(NO_TEAM, sharing.state[0].teams):
        each = sharing.teams[number].first_running
        while each != NOBODY:
            other, mark = queue.jobs[each], sharing.marks[each]
            goes = other.standing != GUARANTEED and stops.is_stoppable(other, mark, queue.jobs[row])
            if mark.is_leaving:
                goes = not stops.is_stuck(mark, rules, now_s)
            if goes and _visit_nodes(queue, sharing, each, False):
                stops.offer(sharing, other, each, home.price(queue, sharing, each, row))
            each = mark.next
    count = stops.choose(plan, rules, sharing, row, True)
    for place in range(count):
        stops.stop(queue, rules, sharing, sharing.victims[place], RECLAIMED)
    return count != NOBODY


@hot_kernel
def _visit_nodes(queue: Queue, sharing: Sharing, row: int, wants: bool) -> bool:
    """Return whether any of a job's nodes is wanted. With `wants`, they all are from now on."""
    is_wanted = False
    while row != NOBODY:
        pod_set = queue.jobs[row]
        for pod in range(pod_set.first_pod, pod_set.first_pod + pod_set.pods):
            if queue.plan.pod_nodes[pod] != NOBODY:
                host = sharing.hosts[queue.plan.pod_nodes[pod]]
                host.is_wanted |= wants
                is_wanted |= host.is_wanted
        row = pod_set.next_set or NOBODY
    return is_wanted


@compact_kernel
def _serve_first(queue: Queue, rules: Record, sharing: Sharing, row: int) -> None:
    """Start a job that is owed room wherever it fits, or keep the first room that will come for it."""
    job, mark, plan = queue.jobs[row], sharing.marks[row], queue.plan
    if job.status != WAITING or mark.is_entitled or mark.allowed_s == np.inf:
        return
    start_s = views.earliest_s(plan, job)
    if start_s < np.inf:
        views.reserve(plan, job, start_s)
        if max(start_s, mark.allowed_s) == plan.pool[0].now_s and stops.may_borrow(job, rules):
            admit(queue, sharing, row, BORROWING)
        else:
            views.release(plan, job)
            views.claim(plan, sharing, row, start_s)
            mark.is_entitled = True


@compact_kernel
def _lend(queue: Queue, rules: Record, sharing: Sharing) -> None:
    """Lend first to jobs that should end before an owner needs the room, and then to those that risk it."""
    if not _might_lend(queue, sharing):
        return
    firm = sharing.state[0].claims
    for number in range(FIRST_TEAM, sharing.state[0].teams):
        _claim_next_start(queue, rules, sharing, number)
    _steer_borrowers(queue, sharing, 1.0)
    _start_borrowers(queue, rules, sharing)
    has_claims = sharing.state[0].claims > firm
    views.drop_claims(queue.plan, sharing, firm)
    if rules.reclaims and has_claims and _might_lend(queue, sharing):
        _start_borrowers(queue, rules, sharing)
    _steer_borrowers(queue, sharing, -1.0)


@compact_kernel
def _might_lend(queue: Queue, sharing: Sharing) -> bool:
    for place in range(queue.line[0].waiting):
        job, mark = queue.jobs[queue.waiting[place]], sharing.marks[queue.waiting[place]]
        is_open = (
            job.status == WAITING and not mark.is_entitled and mark.allowed_s <= queue.plan.pool[0].now_s
        )
        if is_open and capacity.might_fit(queue.plan.pool[0], job) and views.fits(queue.plan, job):
            return True
    return False


@compact_kernel
def _claim_next_start(queue: Queue, rules: Record, sharing: Sharing, number: int) -> None:
    """Claim the room in which a team's first waiting job is due to start at home, unless it can borrow."""
    team, now_s = sharing.teams[number], queue.plan.pool[0].now_s
    waiting = home.list_waiting(queue, rules, sharing, team, now_s)
    if waiting and not views.fits(queue.plan, queue.jobs[sharing.waiting[0]]):
        home.lay_out(queue, rules, sharing, number, waiting)
        own, row = views.own_plan(queue, sharing, team.end_part - team.first_part), sharing.waiting[0]
        start_s = views.earliest_s(own, queue.jobs[row])
        if start_s < np.inf:
            views.reserve(own, queue.jobs[row], start_s)
            home.to_pool(queue, sharing, row, False)
            views.claim(queue.plan, sharing, row, start_s)
        cells.float_unused(sharing.parts, sharing.hosts, team)


@compact_kernel
def _steer_borrowers(queue: Queue, sharing: Sharing, sign: float) -> None:
    """Make borrowers reluctant to take the holes on a team's nodes, which its next jobs will want."""
    for row in range(len(queue.plan.nodes)):
        if sharing.hosts[row].cell != NOBODY:
            queue.plan.nodes[row].reluctance += sign * queue.plan.pool[0].resources
            queue.plan.nodes[row].spare += sign * queue.plan.pool[0].resources


@compact_kernel
def _start_borrowers(queue: Queue, rules: Record, sharing: Sharing) -> None:
    waiting = accounts.list_by_fair_share(queue, sharing, queue.plan.pool[0].now_s, rules.reclaims)
    shortest_first, rules.shortest_first = rules.shortest_first, False  # holes go by fair share too
    count = views.choose(views.shown_on(queue, sharing, queue.plan), rules, waiting)
    rules.shortest_first = shortest_first
    for place in range(count):
        admit(queue, sharing, sharing.admitted[place], BORROWING)


@compact_kernel
def _make_way(queue: Queue, rules: Record, sharing: Sharing, number: int) -> None:
    """Make room for a team's first jobs: within its guarantee if that can be, and otherwise anywhere."""
    team, now_s = sharing.teams[number], queue.plan.pool[0].now_s
    row, is_laid_out = team.first_waiting, False
    own = views.own_plan(queue, sharing, team.end_part - team.first_part)
    while row != NOBODY:
        job, mark = queue.jobs[row], sharing.marks[row]
        if mark.allowed_s < np.inf and not mark.is_entitled:
            at_home = rules.reclaims and census.fits_guarantee(team, mark, queue.plan.pool[0].columns, False)
            if at_home and not is_laid_out:
                sharing.waiting[0], is_laid_out = row, True
                home.lay_out(queue, rules, sharing, number, 1)
            if at_home and enforcing.make_room(queue, rules, sharing, own, row, True):
                capacity.occupy(own, job, now_s)
            elif enforcing.make_room(queue, rules, sharing, queue.plan, row, False):
                views.claim(queue.plan, sharing, row, now_s)
                job.standing = OWED
            else:
                break
        row = mark.next
    cells.float_unused(sharing.parts, sharing.hosts, team)
