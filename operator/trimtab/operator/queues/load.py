"""How much work a Queue has ahead of it, which tells a submitter the least loaded of several clusters."""

from typing import Any

import numpy as np

from trimtab.operator.queues.holds import expected_ends_s
from trimtab.operator.queues.passes import Inputs, Plan
from trimtab.scoring.queueing.outlook import Cause
from trimtab.scoring.resources import CPU

MATERIAL_S, MATERIAL_SHARE = 5.0, 0.1  # the load falls all the time, and must move by both to be written


def load_of(inputs: Inputs, plan: Plan | None) -> dict[str, Any]:
    """Pods with no end and Jobs that never fit are no work to be done."""
    holds, waiting, unknown_s = inputs.holds, inputs.waiting, inputs.policy.estimates.unknown_seconds
    left_s = np.nan_to_num(expected_ends_s(holds, inputs.now_s, unknown_s) - inputs.now_s, posinf=0)
    causes = zip(plan.entries, plan.decision.causes, strict=True) if plan else ()
    never = {entry for entry, cause in causes if cause == Cause.NEVER_FITS}
    waiting = waiting[np.array([entry not in never for entry in waiting["entry"].tolist()], np.bool_)]
    run_s = np.nan_to_num(waiting["estimate_s"], nan=unknown_s)
    for row in np.flatnonzero(waiting["is_sweep"]).tolist():  # only its next wave is in line
        job = waiting["entry"][row].job
        waiting["pods"][row] += max(
            0, (job.spec.completions or 0) - job.status.succeeded - job.spec.parallelism
        )
    core_s = left_s @ holds["requests"][:, CPU] + run_s @ (waiting["pods"] * waiting["requests"][:, CPU])
    members = inputs.members
    cores = float(inputs.allocatable[:, CPU].sum() + members.coming * members.template_allocatable[CPU])
    return {"cores": round(cores, 3), "loadSeconds": round(float(core_s) / cores) if cores else 0}


def has_moved(said_s: object, true_s: float) -> bool:
    if not isinstance(said_s, int | float) or (said_s == 0) != (true_s == 0):
        return True
    return abs(true_s - said_s) > max(MATERIAL_S, MATERIAL_SHARE * said_s)
