"""Time the operator's whole planning pass for 5,000 waiting Jobs on 1,000 full nodes.

The planner alone, on the same snapshot, is the baseline. A stall is the CPU time of one turn of the event
loop, for which a call of the extender would have to wait.
"""

import asyncio
import gc
import time
from unittest.mock import patch

import numpy as np

from tests.support.live import make_node, make_pod
from tests.support.queued import Queued, job_json
from trimtab.operator.mirror.cluster import Cluster
from trimtab.operator.queues import cycle
from trimtab.scoring.queueing import snapshot

NODES, JOBS, PASSES = 1000, 5000, 9
TEAMS = {f"team-{number}": {"guaranteed": {"cpu": 160}} for number in range(100)}
POLICIES = {
    "default": "default",
    "conservative": "conservative",
    "100 teams": {"teams": TEAMS, "preemption": "reclaim"},
}


def busy_queue(policy):
    """Each node runs a service and seven batch pods. Jobs come with twenty different tolerations."""
    random, queued = np.random.default_rng(0), Queued(Cluster(), policy=policy)
    for number in range(NODES):
        node = f"node-{number}"
        queued.cluster.nodes.changed(make_node(node))
        queued.see_pod(make_pod(cpu="2", node=node))
        for limit_s in random.integers(600, 36_000, 7).tolist():
            queued.see_pod(make_pod("task", cpu="2", node=node, batch=True, activeDeadlineSeconds=limit_s))
    for number in range(JOBS):
        cores, pods = int(random.choice([1, 2, 4, 8])), int(random.choice([1, 1, 1, 2, 4, 16]))
        tolerations = [{"key": f"team-{number % 20}", "operator": "Exists"}]
        limit_s, team = int(random.integers(60, 36_000)), f"team-{number % len(TEAMS)}"
        queued.see(job_json(f"job-{number}", cores, pods, limit_s, team, tolerations=tolerations))
    return queued


async def timed_pass(planner):
    """Return the CPU seconds of a pass, and of its longest turn on the event loop."""
    turns_s, run = [], asyncio.Handle._run

    def timed_turn(handle):
        started_s = time.thread_time()
        run(handle)
        turns_s.append(time.thread_time() - started_s)

    with patch.object(asyncio.Handle, "_run", timed_turn):
        started_s = time.process_time()
        await asyncio.create_task(planner.plan_all())
        return time.process_time() - started_s, max(turns_s)


async def measure(name):
    planner = busy_queue(POLICIES[name]).planner
    gc.freeze()  # as the operator does
    first_s, first_stall_s = await timed_pass(planner)
    pass_s, stall_s = np.median([await timed_pass(planner) for _ in range(PASSES)], axis=0)
    with patch.object(snapshot, "decide", wraps=snapshot.decide) as decide:
        await planner.plan_all()
    started_s = time.process_time()
    for _ in range(PASSES):
        snapshot.decide(*decide.call_args.args)
    alone_s = (time.process_time() - started_s) / PASSES
    print(
        f"{name:13} pass {pass_s * 1e3:4.0f} ms, {pass_s / alone_s:.1f}x the planner alone; "
        f"stall {stall_s * 1e3:.1f} ms. "
        f"After a restart: {first_s * 1e3:.0f} ms, stall {first_stall_s * 1e3:.1f} ms"
    )


if __name__ == "__main__":
    cycle.compile_planner()
    cycle.compile_sharing()
    for name in POLICIES:
        asyncio.run(measure(name))
