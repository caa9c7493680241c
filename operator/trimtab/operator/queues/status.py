"""Publishes each Queue's status and gauges. They hold totals alone, and `routes` serves the plan."""

import asyncio
from contextlib import suppress
from typing import Any

import numpy as np

from trimtab.operator.queues.cycle import Plan, make_plan
from trimtab.operator.queues.planner import Planner
from trimtab.operator.queues.pools import Pool
from trimtab.operator.queues.teams import accounts
from trimtab.operator.runtime.conditions import conditions_of
from trimtab.operator.runtime.metrics import Metrics
from trimtab.operator.runtime.supervisor import note_failure
from trimtab.operator.runtime.writer import Writer
from trimtab.remote.client import JSON_PATCH, OWN_API, ApiError
from trimtab.remote.threads import off_loop
from trimtab.scoring.queueing.model import ALREADY_ADMITTED
from trimtab.scoring.queueing.outlook import Cause
from trimtab.scoring.resources import CPU

QUEUES = f"{OWN_API}/queues"
EVERY_S = 2.0
MATERIAL_S, MATERIAL_SHARE = 5.0, 0.1  # the load falls all the time, and must move by both to be written


async def publish_statuses(planner: Planner, writer: Writer, metrics: Metrics) -> None:
    while True:
        counts = {name: _counts(planner, name) for name in planner.pools.objects}
        metrics.queued_jobs.clear()
        for name, by_state in counts.items():
            for state, count in by_state.items():
                metrics.queued_jobs.labels(name, state).set(count)
        _export_teams(planner, metrics)
        for name, by_state in counts.items():
            if (body := planner.pools.objects.get(name)) and writer.lease.held:
                status = _status(planner, body) | by_state
                if pool := planner.pools.by_name.get(name):
                    try:
                        status |= load_of(await _plan_of(planner, pool))
                    except Exception:  # the other Queues' statuses must outlive it
                        note_failure(metrics, "queue_status")
                if _is_news(status, body.get("status", {})):
                    patch = [{"op": "add", "path": "/status", "value": status}]
                    with suppress(ApiError):
                        await writer.write("queue", "PATCH", f"{QUEUES}/{name}/status", patch, JSON_PATCH)
        await asyncio.sleep(EVERY_S)


async def _plan_of(planner: Planner, pool: Pool) -> Plan:
    return planner.plans.get(pool.name) or await off_loop(
        make_plan, planner.inputs_of(pool), None, planner.call
    )


def _is_news(status: dict[str, Any], stored: dict[str, Any]) -> bool:
    if "loadSeconds" in status and not has_moved(stored.get("loadSeconds"), status["loadSeconds"]):
        status = status | {"loadSeconds": stored["loadSeconds"]}
    return status != stored


def _counts(planner: Planner, name: str) -> dict[str, int]:
    rows, plan = planner.jobs.waiting.records, planner.plans.get(name)
    in_line = rows["used"] & (rows["queue"] == hash(name)) & (rows["job"]["priority"] != ALREADY_ADMITTED)
    never = plan.decision.causes.count(Cause.NEVER_FITS) if plan else 0
    aside = sum(bool(queued.obstacle) and queued.queue == name for queued in planner.jobs.watched.values())
    return {
        "waiting": max(0, int(np.count_nonzero(in_line)) - never) + aside,
        "admitted": len(planner.jobs.admitted.get(name, ())),
        "neverFit": never,
    }


def _status(planner: Planner, body: dict[str, Any]) -> dict[str, Any]:
    name, generation = body["metadata"]["name"], body["metadata"]["generation"]
    stored, pool = body.get("status", {}).get("conditions", []), planner.pools.by_name.get(name)
    verdicts, decision = dict(planner.pools.verdicts(name)), planner.decisions.get(name)
    now_s = planner.jobs.clock()
    if decision and decision.shared and decision.policy.teams:
        verdicts["GuaranteesFit"] = accounts.verdict_of(decision)
    conditions = conditions_of(verdicts, generation, stored, now_s)
    kept = accounts.to_status(decision, body.get("status", {}), now_s)
    accepted = {"nodes": len(pool.members.nodes), "lastAccepted": pool.stated} if pool else {}
    books = {accounts.KEY: kept} if kept else {}
    return {"observedGeneration": generation, "conditions": conditions, **accepted, **books}


def _export_teams(planner: Planner, metrics: Metrics) -> None:
    metrics.team_resources.clear()
    metrics.team_hours.clear()
    for name, decision in planner.decisions.items():
        for usage in accounts.usage_of(name, decision):
            labels = (name, usage.team, usage.resource)
            for state in ("guaranteed", "used", "borrowed"):
                metrics.team_resources.labels(*labels, state).set(getattr(usage, state))
            metrics.team_hours.labels(*labels).set(usage.hours)


def load_of(plan: Plan) -> dict[str, Any]:
    """Return the pool's cores, and for how long its work would keep them busy. Submitters compare that."""
    jobs, core_s = plan.jobs, plan.decision.work_core_s
    for row in np.flatnonzero(jobs["is_sweep"]).tolist():  # only its next wave is in line
        gang, unknown_s = plan.queued_jobs[row].gang, plan.inputs.policy.estimates.unknown_seconds
        run_s = np.nan_to_num(jobs["estimate_s"][row], nan=unknown_s)
        later = max(0, gang.pods_in_all - gang.status.succeeded - gang.pods_at_once(0))
        core_s += later * run_s * jobs["request"][row, CPU]
    cores = float(plan.decision.snapshot.nodes.allocatable[:, CPU].sum())
    return {"cores": round(cores, 3), "loadSeconds": round(core_s / cores) if cores else 0}


def has_moved(said_s: object, true_s: float) -> bool:
    if not isinstance(said_s, int | float) or (said_s == 0) != (true_s == 0):
        return True
    return abs(true_s - said_s) > max(MATERIAL_S, MATERIAL_SHARE * said_s)
