"""One pool's queue cycle. The event loop copies its inputs, a thread lays them out, and a worker decides."""

import operator
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from trimtab.kube.objects import Pod
from trimtab.kube.queue_spec import QueueSpec
from trimtab.operator.mirror.cluster import Cluster
from trimtab.operator.queues.pools import Members, Pool
from trimtab.operator.queues.queued_job import PodSet, QueuedJob
from trimtab.operator.queues.waiting import WAITING
from trimtab.remote.worker import Call
from trimtab.scoring.cluster.observation import no_reading
from trimtab.scoring.kernels.jit import Records
from trimtab.scoring.policy.queue import QueuePolicy
from trimtab.scoring.policy.sharing import Team
from trimtab.scoring.queueing import idleness, run_times
from trimtab.scoring.queueing.disciplines import thresholds
from trimtab.scoring.queueing.graphs.ranks import upward_ranks_s
from trimtab.scoring.queueing.model import JOB, Nodes, rules_of
from trimtab.scoring.queueing.occupancy import Occupancy, occupancy_of
from trimtab.scoring.queueing.sharing.recall import Accounts
from trimtab.scoring.queueing.snapshot import Decision, Snapshot, decide_by
from trimtab.scoring.resources import Floats


class Inputs(NamedTuple):
    now_s: float
    policy: QueuePolicy
    members: Members
    waiting: Records  # WAITING
    occupancy: Occupancy
    slowdowns: Records
    completions: int
    columns: list[str]  # the names of the resources
    ranks_s: Mapping[QueuedJob, float] = {}  # of the Jobs in a graph
    idle_nodes: Records | None = None
    accounts: Accounts = Accounts()  # as they were stored


class Plan(NamedTuple):
    inputs: Inputs  # with `waiting` in the decision's order of rows
    queued_jobs: list[QueuedJob]  # by row
    decision: Decision

    @property
    def jobs(self) -> Records:
        return self.decision.snapshot.waiting

    def pod_sets(self, row: int) -> list[PodSet]:
        return list(self.inputs.waiting["pod_sets"][row])

    def requests_in_all(self) -> Floats:
        """Return what all the pods of each waiting Job request together."""
        later, total = self.decision.snapshot.later_sets, self.jobs["request"] * self.jobs["pods"][:, None]
        np.add.at(total, later["origin"], later["request"] * later["pods"][:, None])
        return np.asarray(total)

    def nodes_of(self, nodes: list[int]) -> list[str | None]:
        """Return the names of these nodes, with None for one that has yet to come."""
        return [self.inputs.members.name_of(node) for node in nodes]


def gather(pool: Pool, waiting: Records, cluster: Cluster, now_s: float) -> Inputs:
    """Copy what a cycle needs, given the rows of the Jobs that wait in this pool."""
    members, unknown_s = pool.members, pool.policy.estimates.unknown_seconds
    occupancy = occupancy_of(cluster.tables.state, members.rows, unknown_s, now_s)
    slowdowns, columns = pool.slowdowns.copy(), list(cluster.tables.columns)
    return Inputs(now_s, pool.policy, members, waiting, occupancy, slowdowns, pool.completions, columns)


def make_plan(inputs: Inputs, before: Decision | None, call: Call = operator.call) -> Plan:
    """Run the cycle that follows the decision `before`."""
    stated, members = inputs.waiting["job"], inputs.members
    rows = inputs.waiting[np.lexsort((stated["arrival"], stated["submit_s"]))]
    jobs, queued_jobs, pod_sets = rows["job"].astype(JOB), rows["queued"].tolist(), rows["pod_sets"].tolist()
    kinds = {(each.constraints, each.barred): each for sets in pod_sets for each in sets}
    masks = {kind: mask for mask, kind in enumerate(kinds)}
    jobs["mask"] = [masks[first.constraints, first.barred] for first, *_ in pod_sets]
    if inputs.policy.order == "upward-rank":
        jobs["upward_s"] = [inputs.ranks_s.get(queued, 0.0) for queued in queued_jobs]

    allocatable, lasting, running, running_nodes, awaited = inputs.occupancy
    coming = np.tile(members.template_allocatable, (members.coming, 1))
    eligible = np.array([members.mask(each) for each in kinds.values()], np.bool_)
    nodes = Nodes(
        allocatable=np.concatenate([allocatable, coming]),
        lasting=np.concatenate([lasting, coming]),
        eligible=eligible.reshape(len(kinds), len(members.keys)),
        places=members.places(inputs.policy.allocation),
        coming=members.coming,
        closed=members.closed(inputs.policy.maintenance),
    )
    snapshot = Snapshot(
        inputs.now_s,
        nodes,
        members.keys,
        jobs,
        running,
        running_nodes,
        awaited,
        inputs.slowdowns,
        inputs.completions,
        inputs.idle_nodes,
        _later_sets(jobs, pod_sets, masks),
        {name: column for column, name in enumerate(inputs.columns)},
        inputs.accounts,
    )
    return Plan(inputs._replace(waiting=rows), queued_jobs, decide_by(call, snapshot, inputs.policy, before))


def _later_sets(
    jobs: Records, pod_sets: list[list[PodSet]], masks: Mapping[tuple[bytes, frozenset[str]], int]
) -> Records:
    found = [(row, each) for row, sets in enumerate(pod_sets) for each in sets[1:]]
    later = jobs[[row for row, _ in found]]
    for job, (row, each) in zip(later, found, strict=True):
        job["origin"], job["mask"] = row, masks[each.constraints, each.barred]
        job["pods"], job["request"], job["per_node"] = each.pods, each.requests, each.per_node
    return later


def compile_sharing() -> None:
    """Compile the cycle for pools with teams. Otherwise their first cycle waits a minute for it."""
    pool = Pool("", QueueSpec(), QueuePolicy(teams={"team": Team()}), None)
    make_plan(gather(pool, np.zeros(0, WAITING), Cluster(), 0.0), None)


def compile_planner() -> None:
    """Take an empty pool through every kernel, so that no cycle has to wait for the compiler."""
    cluster, pool = Cluster(), Pool("", QueueSpec(), QueuePolicy(), None)
    state, settings, rules = cluster.tables.state, cluster.tables.settings, rules_of(pool.policy)
    make_plan(gather(pool, np.zeros(0, WAITING), cluster, 0.0), None)
    cluster.pods.book_places(Pod(), cluster.tables.counted({}), [])
    owners, rows = idleness.unseen_owners(0, 0.0), pool.members.rows
    idleness.observe(owners, state, settings, rules, no_reading(), rows)
    idleness.survey(np.zeros(0, idleness.IDLE_NODE), owners, state, settings, rules, rows, 0.0, True)
    upward_ranks_s(np.ones(1), np.zeros((0, 2), np.int64))
    thresholds.learn(pool.slowdowns, 1.0, 1.0, 1.0, 1.0)
    times = run_times.RunTimes()
    times.learn("", None, None, 1.0, 1.0)
    times.estimate_s(pool.policy.estimates, "", None, None, 1.0)
    run_times.is_kept_current(0, 1.0)
