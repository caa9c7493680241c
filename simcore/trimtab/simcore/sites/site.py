"""One site: the simulator's own queue and event loop, fed one job at a time."""

from dataclasses import replace

import numpy as np

from trimtab.scoring.forecast import run_times
from trimtab.scoring.jit import kernel
from trimtab.scoring.policy import Policy
from trimtab.scoring.queueing import shredding
from trimtab.scoring.queueing.model import UNSEEN, WITHDRAWN
from trimtab.scoring.settings import settings_of
from trimtab.simcore.engine import loop
from trimtab.simcore.engine.arrivals import Arrivals
from trimtab.simcore.engine.building import options_of
from trimtab.simcore.engine.queue.admission import Admission, next_instant_s
from trimtab.simcore.engine.queue.gangs import build_admission
from trimtab.simcore.traces.cutting import rows_of
from trimtab.simcore.traces.model import Trace


class Site:
    """It has a row for every job of every site, and the rows of jobs that it was not sent are withdrawn."""

    def __init__(self, trace: Trace, number: int, arrivals: Arrivals, policy: Policy) -> None:
        own = replace(trace, nodes=rows_of(trace.nodes, np.array([number])))
        self.admission = build_admission(own, arrivals, trace.pods.is_batch, policy.queue)
        self.next_s = np.inf
        self._desk, self._settings = self.admission.desk[0], (settings_of(policy), options_of(own, policy))
        self.job_count, self._desk["queued"] = int(self._desk["queued"]), 0
        self._status = self.admission.queue.jobs["status"]
        self._status[: self.job_count] = WITHDRAWN

    def work_core_s(self, now_s: float) -> float:
        return _work_core_s(self.admission, now_s)

    def receive(self, row: int, now_s: float) -> None:
        if self._desk["arrived"] == self._desk["queued"]:
            self._desk["arrived"] = row
        self._desk["queued"], self._status[row], self.next_s = row + 1, UNSEEN, now_s

    def give_up(self, row: int, pods: int, now_s: float) -> None:
        """So many pods of a job have started elsewhere."""
        _give_up(self.admission, row, pods, now_s)
        self.next_s = now_s

    def step(self) -> list[tuple[int, int]]:
        """Simulate the instant `next_s`. Return each job of which pods started, and how many did."""
        loop.advance(None, self.admission, None, *self._settings, 1)
        self.next_s, queue = _next_s(self.admission), self.admission.queue
        admitted = queue.admitted[: queue.line[0]["admitted"]].tolist()
        return [(int(queue.jobs[row]["origin"]), int(queue.jobs[row]["pods"])) for row in admitted]


@kernel
def _next_s(admission: Admission) -> float:
    return next_instant_s(admission)


@kernel
def _give_up(admission: Admission, row: int, pods: int, now_s: float) -> None:
    desk = admission.desk[0]
    desk.room_freed |= admission.queue.jobs[row].status != UNSEEN
    desk.promised_s = now_s
    shredding.take_tasks(admission.queue, row, pods)


@kernel
def _work_core_s(admission: Admission, now_s: float) -> float:
    """By estimates: of the jobs that run, that wait, and that have come within this instant."""
    queue, desk, work_core_s = admission.queue, admission.desk[0], 0.0
    for place in range(1, admission.ends[0].item + 1):
        job = queue.jobs[admission.ends[place].item]
        if admission.ends[place].key > now_s:
            work_core_s += job.width * max(0.0, job.end_s - now_s)
    for place in range(queue.line[0].waiting):
        job = queue.jobs[queue.waiting[place]]
        work_core_s += job.width * job.estimate_s
    for row in range(desk.arrived, desk.queued):
        if queue.jobs[row].status == UNSEEN:
            lineage = admission.lineages[row]
            run_s = run_times.expected_s(admission.histories, lineage, desk.source, desk.unknown_s)
            work_core_s += queue.jobs[row].width * run_s
    return work_core_s
