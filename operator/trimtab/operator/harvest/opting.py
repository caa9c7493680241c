"""How a Job opts in to harvesting, and what it is told while it waits."""

from trimtab.scoring.policy.queue import QueuePolicy
from trimtab.simcore.kube.objects import Job

HARVEST = "trimtab.dev/harvest"
AWAITS_IDLE_NODES = (
    "AwaitsIdleNodes",
    "It harvests, and waits for nodes that have been idle long enough, have its requests free, "
    "and are not needed by another Job of the queue.",
)


def harvests(job: Job, policy: QueuePolicy) -> bool:
    return policy.harvest.enabled and job.metadata.annotations.get(HARVEST) == "true"
