"""The room that a Job holds: its bound pods end with it, and those still to come keep their places."""

import itertools
import math
from collections.abc import Iterable

from trimtab.operator.queues.crews import Crew
from trimtab.operator.queues.entries import Entry
from trimtab.operator.queues.holds import MOMENT_S, Holds
from trimtab.operator.queues.marks import MAX_GANG, Admission
from trimtab.operator.queues.sweeps.rules import task_estimate_s
from trimtab.simcore.kube.jobs import deadline_s, pods_at_once


def hold_for_gang(holds: Holds, entry: Entry, crew: Crew, admission: Admission, now_s: float) -> int:
    """Returns how many of its pods have no node."""
    status = entry.job.status
    succeeded = max(status.succeeded, len(crew.succeeded))
    missing = max(0, min(MAX_GANG, pods_at_once(entry.job, succeeded)) - len(crew.bound))
    seen = len(crew.bound) + succeeded + status.failed - admission.finished_before
    entry.started |= not missing or seen >= admission.pods
    entry.estimate_s = admission.estimate_seconds or math.nan
    times = (entry.estimate_s, entry.ask.lineage.limit_s or math.inf)
    for uid in crew.bound:
        holds.expect(uid, entry.start_s if admission.nodes else None, *times)
    if missing:
        vacant = crew.vacancies(admission.nodes).elements()
        _keep_places(holds, entry, vacant, missing, (entry.start_s if entry.started else now_s, *times))
    if finish := entry.finish:  # only a deadline bounds it, since a stated estimate stops nothing
        stopped_s = entry.start_s + deadline_s(entry.job)
        for key in (*crew.bound, *entry.places):
            holds.expect_end(key, min(finish.likely, stopped_s), stopped_s)
    return missing


def hold_for_successors(holds: Holds, entry: Entry, crew: Crew, admission: Admission, now_s: float) -> None:
    """A Job is Complete about a second after its last pod ends. Lower ranks would take its room meanwhile."""
    succeeded = max(entry.job.status.succeeded, len(crew.succeeded))
    if succeeded and not pods_at_once(entry.job, succeeded) and not entry.job.metadata.deletion_timestamp:
        nodes = crew.vacancies(admission.nodes).elements()
        _keep_places(holds, entry, nodes, admission.pods, (now_s, MOMENT_S, math.inf))


def hold_for_tasks(holds: Holds, entry: Entry, crew: Crew, now_s: float) -> None:
    """Each task of a sweep has its own start."""
    times = (task_estimate_s(entry), entry.ask.spec.active_deadline_seconds or math.inf)
    for uid in crew.bound:
        holds.expect(uid, None, *times)
    _keep_places(holds, entry, filter(None, crew.lifted.values()), len(crew.lifted), (now_s, *times))


def _keep_places(
    holds: Holds, entry: Entry, nodes: Iterable[str], most: int, times: tuple[float, ...]
) -> None:
    rows = holds.node_rows
    for place, row in enumerate(itertools.islice((rows[name] for name in nodes if name in rows), most)):
        entry.places.append((entry.uid, place))
        holds.table.put((entry.uid, place), row, entry.ask.requests, True, math.inf, *times)
