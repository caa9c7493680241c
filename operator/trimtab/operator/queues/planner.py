"""Runs a queue cycle for every pool after each change, and has what it decided carried out.

Every replica plans, so its extender knows the reserved room and its API can answer. Only the leader acts.
"""

import asyncio
import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable

import numpy as np

from trimtab.kube.annotations import Stage
from trimtab.operator.mirror.cluster import Cluster
from trimtab.operator.mirror.pods import Newcomer
from trimtab.operator.queues import reasons
from trimtab.operator.queues.attempt import Places
from trimtab.operator.queues.cache import JOBS_PER_TURN, JobCache
from trimtab.operator.queues.cycle import Inputs, Plan, gather, make_plan
from trimtab.operator.queues.harvesting import Harvesting
from trimtab.operator.queues.kinds.pod_group import is_group
from trimtab.operator.queues.lifecycle import Lifecycle
from trimtab.operator.queues.pools import Pool, Pools
from trimtab.operator.queues.run_times import RunTimeStore
from trimtab.operator.queues.sweeps import starts_whole
from trimtab.operator.queues.teams import accounts
from trimtab.operator.queues.teams.running import describe_running
from trimtab.operator.runtime.events import Events
from trimtab.operator.runtime.holds import keep_deciding
from trimtab.operator.runtime.metrics import Metrics
from trimtab.operator.runtime.supervisor import note_failure
from trimtab.operator.runtime.writer import Writer
from trimtab.remote.threads import off_loop
from trimtab.remote.worker import Call
from trimtab.scoring.queueing.model import GUARANTEED
from trimtab.scoring.queueing.snapshot import Decision, Start

IDLE_S = 1.0  # reservations fall due, and leaders change, without any event
SHORTEST_PAUSE_S, AMPLE_PAUSE_S = 0.05, 0.25
PAUSE_FACTOR = 20  # any pod wakes the planner, and a cycle slows down the calls that come meanwhile


class Planner:
    def __init__(
        self,
        cluster: Cluster,
        writer: Writer,
        events: Events,
        metrics: Metrics,
        scheduler_name: str,
        name: str,
        call: Call = operator.call,
    ) -> None:
        self.call = call  # runs the heavy part of cycles and forecasts
        self._wake = asyncio.Event()
        self.run_times = RunTimeStore(name)
        self.pools: Pools = Pools(cluster, lambda: self.jobs.touch_all())
        self.jobs: JobCache = JobCache(cluster, self.pools, self.run_times, scheduler_name, self._wake.set)
        self.plans: dict[str, Plan] = {}  # by queue; none where nothing waits or is awaited
        self.planned_s: float | None = None
        self.on_admissions: Callable[[str, Plan], None] = lambda queue, plan: None
        self._lifecycle = Lifecycle(self.jobs, writer, events, metrics)
        self._harvesting = Harvesting(cluster, self.pools, self.jobs)
        self.decisions: dict[str, Decision] = {}  # the last of each queue, which outlasts its plan
        self._last_newcomers: list[Newcomer] = []  # some came after their own pool was planned
        self._cluster, self._lease, self._metrics = cluster, writer.lease, metrics
        cluster.pods.on_change = self._wake.set

    async def run(self) -> None:
        def pause_s(spent_s: float) -> float:
            return max(SHORTEST_PAUSE_S, spent_s, min(PAUSE_FACTOR * spent_s, AMPLE_PAUSE_S))

        await keep_deciding(self.plan_all, self._wake, IDLE_S, pause_s)

    async def plan_all(self) -> None:
        # 1. Take in what has happened, and move on the Jobs that a timer or their pods decide about.
        await self.jobs.settle()
        await self.jobs.survey.refresh()
        await self.jobs.settle()
        self._harvesting.follow_pools()
        await self._attend()

        plans, newcomers = {}, list[Newcomer]()
        for name in list(self.pools.by_name):
            # 2. Decide on a fresh snapshot of the pool.
            await self.jobs.settle()
            newcomers += self._cluster.pods.newcomers
            self._cluster.pods.newcomers.clear()
            if (pool := self.pools.by_name.get(name)) and (plan := await self._decide(pool)):
                plans[name] = plan
                # 3. Stop and start Jobs.
                await self._carry_out(pool, plan)
                # 4. Tell users what is amiss, and whose start has moved back.
                await self._warn(plan)
                if before := self.plans.get(name):
                    self._note_revisions(before, plan, [*reversed(newcomers), *self._last_newcomers])

        # 5. Show the plans to the API and the extender, and book the room of what was just admitted.
        self.decisions = {name: last for name, last in self.decisions.items() if name in self.pools.by_name}
        self.plans, self.planned_s, self._last_newcomers = plans, self._cluster.clock(), newcomers
        self._publish_reserved_room()
        await self.jobs.settle()

    def inputs_of(self, pool: Pool) -> Inputs:
        """Copy what a cycle of this pool needs, as of now."""
        inputs = gather(pool, self.jobs.waiting.copy(pool.name), self._cluster, self._cluster.clock())
        if pool.policy.has_sharing_rules:
            describe_running(
                inputs.occupancy.running, self.jobs.by_arrival, pool.policy.grace_seconds, inputs.now_s
            )
            if not (pool.name in self.decisions and self.decisions[pool.name].shared):
                status = self.pools.objects[pool.name].get("status", {})
                inputs = inputs._replace(accounts=accounts.from_status(status, self._cluster.tables.columns))
        return inputs._replace(
            idle_nodes=self._harvesting.survey(pool, inputs), ranks_s=self.jobs.survey.ranks_s
        )

    async def _attend(self) -> None:
        if self._lease.held:
            self._lifecycle.gates.free_strays(self._is_active)
        for queued, problem in self._harvesting.misspelt_flags():
            self._lifecycle.warn(queued, "InvalidHarvest", problem)
        attended = self.jobs.watched if self._is_active else self.jobs.by_uid
        for count, queued in enumerate(list(attended.values()), 1):
            if queued.recheck_s <= self._cluster.clock() and queued.uid in self.jobs.by_uid:
                self.jobs.enter(queued)
            if self._lease.held and queued.uid in self.jobs.by_uid:
                self._lifecycle.attend(queued, self.pools.by_name.get(queued.queue), self._is_active)
            if count % (4 * JOBS_PER_TURN) == 0:
                await asyncio.sleep(0)

    async def _decide(self, pool: Pool) -> Plan | None:
        """Run one pool's cycle off the event loop. Return None if it has nothing to decide, or fails."""
        keeps_time = pool.policy.has_sharing_rules  # accounts and limits on time go on while nothing waits
        if not (keeps_time or self.jobs.waiting or self.jobs.watched or pool.policy.harvest.enabled):
            return None
        inputs = self.inputs_of(pool)
        held = inputs.occupancy
        if not (
            keeps_time or len(inputs.waiting) or len(held.awaited) or held.running["is_preemptible"].any()
        ):
            return None
        try:
            with self._metrics.plan_duration.time():
                plan = await off_loop(make_plan, inputs, self.decisions.get(pool.name), self.call)
        except Exception:  # the extender and the other Queues must outlive it
            note_failure(self._metrics, "queues")
            return None
        self.decisions[pool.name] = plan.decision if self._acts else _unspent(plan.decision)
        return plan

    async def _carry_out(self, pool: Pool, plan: Plan) -> None:
        decision = plan.decision
        if decision.admitted:
            self.on_admissions(pool.name, plan)
        if 0 in decision.stopped.values() and self._acts:
            for queued, reason, cause in self._harvesting.preemptions(pool, plan):
                self._lifecycle.preempt(queued, reason, cause)
        for arrival, stop_cause in decision.stopped.items() if self._acts else ():
            if stop_cause and arrival in self.jobs.by_arrival and pool.policy == decision.policy:
                self._lifecycle.stop(self.jobs.by_arrival[arrival], stop_cause, pool.policy)
        for count, (row, start) in enumerate((decision.admitted | decision.shredded).items(), 1):
            if self._acts and self._is_as_planned(pool, plan, row):
                self._start(pool, plan, row, start)
            if count % JOBS_PER_TURN == 0:
                await asyncio.sleep(0)
        self._ask_for_fewer(plan)

    def _ask_for_fewer(self, plan: Plan) -> None:
        """Halve the added pods that ask for a turn together, where they did not get one."""
        for row in np.flatnonzero(plan.jobs["pods"] > 1).tolist():
            queued, asked = plan.queued_jobs[row], int(plan.jobs["pods"][row])
            attempt = queued.attempt
            if attempt and attempt.added and not attempt.owed and row not in plan.decision.admitted:
                attempt.step = asked // 2
                self.jobs.touch(queued.uid)

    def _is_as_planned(self, pool: Pool, plan: Plan, row: int) -> bool:
        """Return whether a Job still waits as the cycle saw it, since it may have changed meanwhile."""
        queued = plan.queued_jobs[row]
        is_same = queued.pod_sets is plan.inputs.waiting["version"][row] and queued.queue == pool.name
        if not is_same or queued.uid not in self.jobs.by_uid or queued.obstacle:
            return False
        if is_group(queued.uid) and self.jobs.is_touched(queued.uid) and not queued.attempt:
            return False  # a pod of the group has changed, and it may no longer be whole
        if queued.attempt:
            return not queued.writing and self.jobs.waiting.asked(queued.uid) == _counts(plan, row)
        is_held = queued.stage == Stage.WAITING
        is_hindered = is_held and (
            self.jobs.graph.obstacle(queued.uid) or self.jobs.entries.quota_obstacle(queued)
        )
        return queued.in_line and not (queued.writing or is_hindered)

    def _start(self, pool: Pool, plan: Plan, row: int, start: Start) -> None:
        queued, nodes = plan.queued_jobs[row], plan.nodes_of(start.nodes)
        in_turn = iter(nodes)
        places: Places = {
            name: Counter(filter(None, itertools.islice(in_turn, count)))
            for name, count in _counts(plan, row).items()
        }
        if not self.jobs.uncounted.have_room(plan.pod_sets(row), places):
            self.jobs.touch(queued.uid)
        elif queued.attempt:
            queued.attempt.add_places(places, len(nodes), self._cluster.clock())
            self.jobs.enter(queued)
            if not queued.attempt.awaits_nodes:
                self._wake.set()
        elif row in plan.decision.shredded:  # a hole is no reason to buy a node
            self._lifecycle.start_tasks(queued, pool, [node for node in nodes if node], start.estimate_s)
        elif queued.stage == Stage.SHREDDING or (plan.jobs["is_sweep"][row] and not starts_whole(queued)):
            self._lifecycle.start_tasks(queued, pool, nodes, start.estimate_s)
        else:
            shared, unknown_s = plan.decision.shared, pool.policy.estimates.unknown_seconds
            is_unknown = math.isnan(queued.estimate_s) and start.estimate_s == unknown_s
            is_guaranteed = shared is not None and shared.running.get(queued.arrival) == GUARANTEED
            self._lifecycle.admit(
                queued, pool, places, None if is_unknown else start.estimate_s, is_guaranteed
            )

    async def _warn(self, plan: Plan) -> None:
        for row, queued in enumerate(plan.queued_jobs if self._lease.held else ()):
            for reason, message in reasons.warnings(plan, row):
                self._lifecycle.warn(queued, reason, message)
            if (row + 1) % (20 * JOBS_PER_TURN) == 0:
                await asyncio.sleep(0)

    def _note_revisions(self, before: Plan, plan: Plan, newcomers: list[Newcomer]) -> None:
        for queued, reason, message in reasons.revisions(before, plan, newcomers):
            queued.revision = (plan.inputs.now_s, message)
            self._metrics.revisions.labels(reason).inc()
            if reason in ("RoomTaken", "NodeLost"):
                self._lifecycle.warn(queued, reason, f"The Job's start was moved back. {message}")

    def _publish_reserved_room(self) -> None:
        reserved = self._cluster.tables.state.reserved_room
        reserved["is_reserved"] = False
        for plan in self.plans.values() if self._is_active else ():
            rows = plan.inputs.members.rows
            reserved[rows] = plan.decision.reserved_room[: len(rows)]

    @property
    def _is_active(self) -> bool:
        return self._cluster.tables.policy.mode == "active"

    @property
    def _acts(self) -> bool:
        return self._lease.held and self._is_active


def _counts(plan: Plan, row: int) -> dict[str, int]:
    return {each.name: each.pods for each in plan.pod_sets(row)}


def _unspent(decision: Decision) -> Decision:
    """Return a decision that is not carried out, with its stops given back to the hour's budget."""
    if not (decision.stopped and (shared := decision.shared)):
        return decision
    stops = shared.accounts.stops - sum(map(bool, decision.stopped.values()))
    return decision._replace(shared=shared._replace(accounts=shared.accounts._replace(stops=stops)))
