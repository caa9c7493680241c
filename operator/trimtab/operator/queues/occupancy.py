"""Books a queued Job's room in the ledger: an expected end for each bound pod, and a place for each other."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from trimtab.kube.annotations import Admission
from trimtab.operator.mirror.cluster import Cluster
from trimtab.operator.queues.attempt import Attempt, Places
from trimtab.operator.queues.job_pods import JobPods
from trimtab.operator.queues.queued_job import PodSet, QueuedJob
from trimtab.operator.queues.uncounted import Uncounted
from trimtab.scoring.cluster.fit import SLACK
from trimtab.scoring.cluster.state import set_terms
from trimtab.scoring.queueing.occupancy import MOMENT_S


class Term(NamedTuple):
    """For how long some of a Job's pods hold their room."""

    start_s: float  # NaN for each pod's own start
    estimate_s: float  # NaN if unknown
    limit_s: float


class Occupancy:
    def __init__(self, cluster: Cluster, uncounted: Uncounted) -> None:
        self._cluster, self._uncounted = cluster, uncounted

    def hold_for_gang(self, queued: QueuedJob, pods: JobPods, attempt: Attempt, now_s: float) -> None:
        """Hold an admitted gang's room: for its bound pods, those on their way, and its vacant places."""
        admission = queued.admission
        assert admission
        queued.estimate_s, queued.estimated_by = admission.estimate_seconds or math.nan, None
        term = Term(queued.start_s, *queued.times_s())
        if finish := queued.finish:  # only a deadline bounds it, since a stated estimate stops nothing
            limit_s = queued.gang.deadline_s
            term = Term(queued.start_s, max(MOMENT_S, min(finish.likely - queued.start_s, limit_s)), limit_s)
        own_start = not admission.nodes and not finish  # as new nodes come, each pod starts in its own time
        bound_term = term._replace(start_s=math.nan) if own_start else term
        self._expect(queued, self._rows_of(pods.bound), bound_term)
        nodes = {name: list(vacant.elements()) for name, vacant in attempt.vacant.items()}
        for uid, node in pods.lifted.items():
            if node and node not in attempt.lost_nodes:
                nodes.setdefault(pods.sets[uid], []).append(node)
        vacant_term = term if attempt.has_started or finish else term._replace(start_s=now_s)
        self.book_places(queued, [(each, nodes.get(each.name, ()), vacant_term) for each in queued.pod_sets])

    def hold_for_leaving(self, queued: QueuedJob, pods: JobPods) -> None:
        """Mark the pods of a gang that was stopped as its own, until they have gone."""
        self._expect(queued, self._rows_of(pods.bound), Term(queued.start_s, *queued.times_s()))

    def overbooked(self, queued: QueuedJob, vacant: Places) -> Places:
        """Return those of a gang's vacant places that their nodes turn out to have no room for."""
        nodes, rows, found = self._cluster.tables.state.nodes, self._cluster.nodes.rows, Places()
        for each in queued.pod_sets:
            names, asked = list(vacant.get(each.name, ())), each.requests > 0
            there = nodes[[rows[name] for name in names]]
            excess = (there["requested"] - there["allocatable"])[:, asked] / each.requests[asked]
            too_many = Counter(dict(zip(names, map(math.ceil, excess.max(axis=1) - SLACK), strict=True)))
            if others := self._uncounted.among(each.amounts):
                too_many |= Counter({name: -self._uncounted.pods_fitting(name, others) for name in names})
            if surplus := too_many & vacant.get(each.name, Counter()):
                found[each.name] = surplus
        return found

    def hold_for_successors(
        self, queued: QueuedJob, pods: JobPods, admission: Admission, now_s: float
    ) -> bool:
        """Keep the room of a Job whose last pod has ended, and return whether this is such a Job.

        It is Complete only about a second later, and lower ranks would take the room meanwhile.
        """
        succeeded = pods.count_succeeded(queued.gang)
        is_done = succeeded and not queued.gang.pods_at_once(succeeded)
        if not is_done or len(queued.pod_sets) > 1 or queued.gang.metadata.deletion_timestamp:
            return False
        vacant = (Counter(admission.nodes) - Counter(pods.bound.values())).elements()
        self.book_places(queued, [(queued.pod_set, vacant, Term(now_s, MOMENT_S, math.inf))])
        return True

    def hold_for_tasks(self, queued: QueuedJob, pods: JobPods, now_s: float) -> None:
        """Hold the room of a sweep's tasks. Each has its own start, and the estimate that it started with."""
        estimate_s, limit_s = queued.times_s(of_one_task=True)
        started_with_s = queued.task_estimates_s
        for uid in pods.bound:
            term = Term(math.nan, started_with_s.get(uid, estimate_s), limit_s)
            self._expect(queued, self._rows_of([uid]), term)
        lifted = [(node, started_with_s.get(uid, estimate_s)) for uid, node in pods.lifted.items()]
        by_estimate: dict[float, list[str | None]] = {}
        for node, seconds in (*lifted, *queued.promised_tasks):
            by_estimate.setdefault(seconds, []).append(node)
        wanted = [
            (queued.pod_set, nodes, Term(now_s, seconds, limit_s)) for seconds, nodes in by_estimate.items()
        ]
        self.book_places(queued, wanted)

    def book_places(
        self, queued: QueuedJob, wanted: Iterable[tuple[PodSet, Iterable[str | None], Term]]
    ) -> None:
        """Book the `wanted` places for a Job. It keeps those that it has already, and gives up any others."""
        known, ledger = self._cluster.nodes.rows, self._cluster.pods
        spare, queued.places, uncounted = queued.places, {}, []
        for pod_set, nodes, term in wanted:
            names, size = [name for name in nodes if name and name in known], pod_set.requests.tobytes()
            rows, lacking = [], []
            for node in (known[name] for name in names):
                if kept := spare.get((size, node)):
                    rows.append(kept.pop())
                    queued.places.setdefault((size, node), []).append(rows[-1])
                else:
                    lacking.append(node)
            booked = ledger.book_places(queued.gang.pod, pod_set.requests, lacking) if lacking else []
            for node, row in zip(lacking, booked, strict=True):
                queued.places.setdefault((size, node), []).append(row)
            self._expect(queued, rows + booked, term)
            if amounts := self._uncounted.among(pod_set.amounts):
                uncounted += [(name, amounts) for name in names]
        self._uncounted.hold(queued.uid, uncounted)
        ledger.release_places([row for rows in spare.values() for row in rows])

    def disown(self, pods: JobPods) -> None:
        """Count a Job's pods among their nodes' owners, now that the queue can no longer stop them."""
        set_terms(self._cluster.tables.state, self._rows_of(pods.bound), is_preemptible=False)

    def _rows_of(self, uids: Collection[str]) -> list[int]:
        return list(self._cluster.pods.rows_of(uids).values())

    def _expect(self, queued: QueuedJob, rows: list[int], term: Term) -> None:
        job = {"job": queued.arrival, "owner": queued.pod_set.owner, "is_preemptible": queued.is_preemptible}
        set_terms(self._cluster.tables.state, rows, **job, **term._asdict())
