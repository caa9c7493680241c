"""Starts and stops the jobs that harvest, between instants of the event loop, as the operator would.

The loop knows nothing of this. To it a guest is a pod that comes with its node chosen, and may end early.
"""

from collections.abc import Callable

import numpy as np

from trimtab.scoring import heap
from trimtab.scoring.forecast.run_times import RunTimes
from trimtab.scoring.harvest.idleness import Idleness
from trimtab.scoring.harvest.matching import Guests, Hosts, match
from trimtab.scoring.jit import Record, Records, kernel
from trimtab.scoring.observation import Reading
from trimtab.scoring.policy.queue import QueuePolicy
from trimtab.scoring.queueing import capacity
from trimtab.scoring.queueing.model import UNSEEN, Queue
from trimtab.scoring.resources import CPU, Bools, Ints
from trimtab.scoring.state import BOUND
from trimtab.simcore.engine.arrivals import Arrivals
from trimtab.simcore.engine.harvest.guests import guest_jobs
from trimtab.simcore.engine.harvest.stints import Stints
from trimtab.simcore.engine.loop import PAUSED
from trimtab.simcore.engine.queue.admission import Admission
from trimtab.simcore.engine.scheduler import pending
from trimtab.simcore.engine.world import NOBODY, Scheduler, World
from trimtab.simcore.traces.model import NONE, Trace


class Harvesting:
    def __init__(
        self,
        trace: Trace,
        arrivals: Arrivals,
        pods: Bools,
        policy: QueuePolicy,
        world: World,
        admission: Admission | None,
        settings: Record,
    ) -> None:
        self.stints = Stints(pods, world, policy.harvest)
        self._pods, self._policy, self._settings = trace.pods, policy, settings
        self._world, self._admission, self._tasks = world, admission, world.truth.tasks
        self._jobs, self._run_times = guest_jobs(trace, arrivals, pods), RunTimes()
        self._idleness = Idleness(policy.harvest, float(world.clock["now_s"][0]))
        self._job_of = np.full(len(self._tasks), NOBODY)  # by task
        for job, tasks in enumerate(self._jobs.tasks):
            self._job_of[tasks] = job
        self._tasks["queued"] |= self._job_of != NOBODY
        self._waiting = self._running = self._running_tasks = np.zeros(0, np.int64)  # jobs, pod rows, tasks
        self._stopping: set[int] = set()  # jobs
        self._arrived = self._moves = self._deliveries = 0

    def advance(self, step: Callable[[int], int], instants: int) -> int:
        """Like `loop.advance`, which `step` calls."""
        clock = self._world.clock[["now_s", "started", "finished", "deliveries"]]
        for _ in range(instants):
            if (status := step(1)) != PAUSED:
                return status
            now_s, started, finished, deliveries = clock.item()
            changed = self._arrive(now_s)
            if started + finished > self._moves:
                self._moves, changed = started + finished, True
                self._follow_pods(now_s)
            self.stints.watch_owners(self._running, now_s)
            if deliveries > self._deliveries:
                self._deliveries, changed = deliveries, True
                self._stop_reclaimed(now_s)
            if changed and len(self._waiting) and not self._stopping:  # else the instant comes again
                self._start_waiting(now_s)
        return PAUSED

    def _arrive(self, now_s: float) -> bool:
        before, submit_s = self._arrived, self._jobs.submit_s
        while self._arrived < len(submit_s) and submit_s[self._arrived] <= now_s:
            self._arrived += 1
        if self._arrived > before:
            self._line_up(list(range(before, self._arrived)))
        return self._arrived > before

    def _line_up(self, jobs: list[int]) -> None:
        estimates = self._policy.estimates
        for job in jobs:
            run_s = self._run_times.estimate_s(estimates, *self._lineage(job))
            self._jobs.asks.run_s[job] = run_s or estimates.unknown_seconds
        waiting = np.append(self._waiting, jobs)
        self._waiting = waiting[np.lexsort((waiting, -self._jobs.priority[waiting]))]

    def _follow_pods(self, now_s: float) -> None:
        """Of a stopped job, the pods that had finished do not run again."""
        state, jobs, before = self._world.state, self._jobs, self._running_tasks
        rows = np.flatnonzero(state.pods["status"][: state.totals["pod_count"][0]] == BOUND)
        tasks = self._world.truth.runners["task"][rows]
        guests = self._job_of[tasks] != NOBODY
        self._running, self._running_tasks = rows[guests], tasks[guests]
        for task in sorted(set(before.tolist()) - set(self._running_tasks.tolist())):
            job = int(self._job_of[task])
            self.stints.add(self._tasks[task], now_s, finished=job not in self._stopping)
            if job in self._stopping:
                self._forget_start(task)
                continue
            jobs.asks.pods[job] -= 1
            if jobs.asks.pods[job] == 0:
                self._run_times.learn(*self._lineage(job), now_s - self._tasks["start_s"][task])
        if self._stopping:
            self._line_up(sorted(self._stopping))
            self._stopping.clear()

    def _forget_start(self, task: int) -> None:
        row = self._tasks[task]
        row["node"], row["start_s"], row["end_s"] = NOBODY, np.nan, np.nan
        if self._admission:
            self._admission.queue.jobs["status"][self._admission.task_jobs[task]] = UNSEEN

    def _stop_reclaimed(self, now_s: float) -> None:
        state, truth = self._world.state, self._world.truth
        times_s, pod_counts, node_usage, node_stall, pod_usage, _ = self._world.monitoring
        slot = (self._deliveries - 1) % len(times_s)
        reading = Reading(
            times_s[slot], node_usage[slot], node_stall[slot], pod_usage[slot, : pod_counts[slot]]
        )
        self._idleness.observe(state, self._settings, reading, self._running)
        reclaimed = self._idleness.reclaimed_nodes(state, self._settings, now_s)
        jobs, nodes = self._job_of[self._running_tasks], self._tasks["node"][self._running_tasks]
        self._stopping = set(jobs[reclaimed[nodes]].tolist())
        for place in np.flatnonzero(np.isin(jobs, list(self._stopping))) if self._stopping else ():
            heap.put(truth.ends, self._running[place], now_s, self._running_tasks[place])

    def _start_waiting(self, now_s: float) -> None:
        state, jobs = self._world.state, self._jobs
        usable = self._idleness.open_nodes(state, self._settings, now_s)
        if self._admission:
            _close_awaited(self._admission.queue, usable)
        if not len(rows := np.flatnonzero(usable)):
            return
        requested = state.nodes["requested"][rows, : jobs.asks.requests.shape[1]]
        hosts, started = Hosts(rows, requested, jobs.eligible[:, rows]), []
        waiting = Guests._make(column[self._waiting] for column in jobs.asks)
        for place, nodes in match(state, self._idleness, hosts, waiting, self._running, now_s):
            tasks = jobs.tasks[self._waiting[place]]
            tasks = tasks[self._tasks["node"][tasks] == NOBODY]
            self._tasks["node"][tasks] = nodes
            _hand_over(self._world.scheduler, self._tasks, tasks)
            heap.put(self._world.truth.changes, nodes[0], now_s, nodes[0])  # so that this instant comes again
            started.append(place)
        if started:
            self._waiting = np.delete(self._waiting, started)

    def _lineage(self, job: int) -> tuple[str, str | None, float | None, float]:
        pods, jobs = self._pods, self._jobs
        user, limit_s = pods.user.codes[jobs.leaders[job]], float(jobs.limit_s[job])
        return (
            str(pods.workload.codes[jobs.leaders[job]]),
            None if user == NONE else str(user),
            limit_s if limit_s > 0 else None,
            float(jobs.asks.requests[job, CPU] * len(jobs.tasks[job])),
        )


@kernel
def _hand_over(scheduler: Scheduler, tasks: Records, rows: Ints) -> None:
    for row in rows:
        pending.join(scheduler, tasks, row)


@kernel
def _close_awaited(queue: Queue, usable: Bools) -> None:
    """Close the nodes that a waiting job which does not harvest could use, if its wait has an end."""
    closed = NOBODY
    for place in range(queue.line[0].waiting):
        job = queue.jobs[queue.waiting[place]]
        if job.mask != closed and capacity.fits_some_day(queue.plan, job):
            closed = job.mask
            for node in range(len(usable)):
                usable[node] = usable[node] and not queue.plan.eligible[closed, node]
