"""Starts and stops the Jobs that harvest. Every replica follows idleness, so a new leader need not wait."""

import itertools
import math
import time

import numpy as np

from trimtab.operator.cluster.cluster import Cluster
from trimtab.operator.harvest.opting import AWAITS_IDLE_NODES, HARVEST, harvests
from trimtab.operator.queues.admitter import Admitter
from trimtab.operator.queues.entries import Entry
from trimtab.operator.queues.jobs import JOBS_PER_TURN, Jobs
from trimtab.operator.queues.marks import Stage
from trimtab.operator.queues.passes import Plan
from trimtab.operator.queues.pools import Pool, Pools
from trimtab.scoring.harvest.idleness import Idleness
from trimtab.scoring.harvest.matching import Guests, Hosts, match
from trimtab.scoring.observation import Reading
from trimtab.scoring.resources import Bools, Floats, Ints
from trimtab.scoring.state import MAX_COUNTED

MAX_WEIGHED = 1000  # of a Queue's waiting Jobs in one pass, which shares the extender's thread


class Harvester:
    def __init__(self, cluster: Cluster, pools: Pools, jobs: Jobs, admitter: Admitter) -> None:
        self._cluster, self._pools, self._jobs, self._admitter = cluster, pools, jobs, admitter
        self._idleness: dict[str, Idleness] = {}  # by queue, from the first pass, when all Jobs are known
        self._guests: set[str] = set()  # UIDs of pods, which may outlast their Job
        cluster.readers.append(self._observe)

    async def attend(self, plans: dict[str, Plan], acts: bool) -> None:
        """Call it after the Queues' other Jobs have had their turn."""
        pools = {name: pool for name, pool in self._pools.by_name.items() if pool.policy.harvest.enabled}
        self._idleness = {name: self._idleness_of(pool) for name, pool in pools.items()}
        for name, pool in pools.items() if acts else ():
            await self._jobs.settle()
            self._stop_reclaimed(pool)
            self._start_waiting(pool, plans.get(name))

    def _idleness_of(self, pool: Pool) -> Idleness:
        idleness, policy = self._idleness.get(pool.name), pool.policy.harvest
        if idleness is None or idleness.policy.idle_cpu_share != policy.idle_cpu_share:
            return Idleness(policy, time.time())
        idleness.policy = policy
        return idleness

    def _observe(self, reading: Reading) -> None:
        tables, guests = self._cluster.tables, self._guest_rows()
        for idleness in self._idleness.values():
            idleness.observe(tables.state, tables.settings, reading, guests)

    def _guest_rows(self) -> Ints:
        for entry in self._jobs.entries.values() if self._idleness else ():
            pool = self._pools.by_name.get(entry.queue)
            if entry.admission and pool and harvests(entry.job, pool.policy):
                self._guests.update(self._jobs.crews.of(entry.uid).bound)
        rows = self._cluster.pods.rows_of(self._guests)
        self._guests = set(rows)
        return np.array(list(rows.values()), np.int64)

    def _stop_reclaimed(self, pool: Pool) -> None:
        tables, rows, idleness = self._cluster.tables, self._cluster.nodes.rows, self._idleness[pool.name]
        reclaimed = idleness.reclaimed_nodes(tables.state, tables.settings, time.time())
        for uid in self._jobs.admitted.get(pool.name, ()):
            entry = self._jobs.entries[uid]
            if (text := entry.job.metadata.annotations.get(HARVEST, "false")) not in ("true", "false"):
                problem = f"{HARVEST} is ignored: {text[:64]!r} is neither 'true' nor 'false'."
                self._admitter.warn(entry, "InvalidHarvest", problem)
            names = self._jobs.crews.of(uid).bound.values() if harvests(entry.job, pool.policy) else ()
            if name := next((name for name in names if name in rows and reclaimed[rows[name]]), None):
                if idleness.is_busy(rows[name]):
                    self._admitter.stop(entry, "OwnerReturned", f"The other pods on {name} are busy again.")
                else:
                    self._admitter.stop(entry, "UsageUnknown", f"The usage on {name} is no longer known.")

    def _start_waiting(self, pool: Pool, plan: Plan | None) -> None:
        tables, members, idleness = self._cluster.tables, pool.members, self._idleness[pool.name]
        real, now_s = len(members.rows), time.time()
        usable = idleness.open_nodes(tables.state, tables.settings, now_s)[members.rows]
        if not usable.any() or not (entries := self._in_line(pool)):
            return
        usable &= ~_awaited(pool, plan)[:real]
        asks, rows = [entry.ask for entry in entries], members.rows[usable]
        kinds = {ask.constraints: ask.spec for ask in asks}
        masks = {constraints: place for place, constraints in enumerate(kinds)}
        eligible = np.array([members.mask(*kind)[:real][usable] for kind in kinds.items()])
        unknown_s = pool.policy.estimates.unknown_seconds
        waiting = Guests(
            pods=np.array([ask.pods for ask in asks]),
            per_node=np.array([1 if ask.one_per_node else ask.pods for ask in asks]),
            requests=np.array([ask.requests for ask in asks]),
            mask=np.array([masks[ask.constraints] for ask in asks]),
            run_s=np.nan_to_num([entry.estimate_s for entry in entries], nan=unknown_s),
        )
        hosts = Hosts(rows, self._requested()[rows], eligible)
        starts = match(tables.state, idleness, hosts, waiting, self._guest_rows(), now_s)
        for job, nodes in itertools.islice(starts, JOBS_PER_TURN):  # an admission brings on another pass
            self._admitter.admit(entries[job], pool.spec, [tables.nodes.keys[row] for row in nodes], now_s)

    def _in_line(self, pool: Pool) -> list[Entry]:
        def turn(entry: Entry) -> tuple[int, float, int]:
            priority = self._jobs.priorities.value_of(entry.ask.spec.priority_class_name) or 0
            return -priority, entry.in_line_since_s, entry.arrival

        ours = (entry for entry in self._jobs.watched.values() if entry.obstacle == AWAITS_IDLE_NODES)
        ready = (e for e in ours if e.queue == pool.name and e.stage == Stage.WAITING and not e.writing)
        return sorted(ready, key=turn)[:MAX_WEIGHED]

    def _requested(self) -> Floats:
        """By node, with the places of admitted pods that are not bound yet."""
        holds = self._jobs.holds.table.records
        holds = holds[holds["used"]]
        requested = np.zeros((len(self._cluster.tables.state.nodes), MAX_COUNTED))
        np.add.at(requested, holds["node"], holds["requests"])
        return requested


def _awaited(pool: Pool, plan: Plan | None) -> Bools:
    """The nodes that a waiting Job which does not harvest could use, if its wait has an end."""
    members = pool.members
    awaited = np.zeros(len(members.nodes) + members.coming, np.bool_)
    if plan:
        asks = (plan.entries[row].ask for row in plan.decision.order if plan.decision.start_s[row] < math.inf)
        for kind in {ask.constraints: ask.spec for ask in asks}.items():
            awaited |= members.mask(*kind)
    return awaited
