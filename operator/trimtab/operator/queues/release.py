"""Frees held Jobs without an operator."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec

from trimtab.operator.api.client import MERGE_PATCH, Api, ApiError, collection_path
from trimtab.operator.queues import marks
from trimtab.operator.queues.marks import Stage
from trimtab.simcore.kube.objects import Job

_PARALLEL_WRITES = 8
_ATTEMPTS = 6


class Released(NamedTuple):
    jobs: int
    errors: list[ApiError]
    ungranted: list[Job]  # left suspended


def release_jobs(api: Api, namespace: str | None = None) -> Released:
    """Resume every Job that waits for a queue, oldest first."""
    path = collection_path("/apis/batch/v1", "jobs", namespace)
    jobs = (msgspec.convert(item, Job) for item in api.items(path, {"labelSelector": marks.QUEUE}))
    held = sorted(filter(_is_held, jobs), key=lambda job: job.metadata.creation_timestamp)
    free = [job for job in held if _may_go(job)]
    with ThreadPoolExecutor(_PARALLEL_WRITES) as threads:
        errors = [error for error in threads.map(lambda job: _release(api, job), free) if error]
    ungranted = list(filter(marks.awaits_grant, held))
    return Released(len(free) - len(errors), [error for error in errors if error.status != 404], ungranted)


def _is_held(job: Job) -> bool:
    """Only the operator knows its scheduler's name, so any will do."""
    stage = marks.stage_of(job, job.spec.template.spec.scheduler_name)
    return stage in (Stage.WAITING, Stage.OFFERED, Stage.WITHDRAWN)


def _may_go(job: Job) -> bool:
    return _is_held(job) and not marks.awaits_grant(job)


def _release(api: Api, job: Job) -> ApiError | None:
    path, failure = marks.path_of(job), None
    for _ in range(_ATTEMPTS):
        try:
            if failure:
                job = msgspec.convert(api.call("GET", path), Job)
            if _may_go(job) and job.status.start_time:
                reply = api.call("PATCH", f"{path}/status", marks.forgetting_start(job), MERGE_PATCH)
                job = msgspec.convert(reply, Job)
            if _may_go(job):
                api.call("PATCH", path, marks.releasing(job), MERGE_PATCH)
            return None
        except ApiError as error:
            failure = error
            if error.status != 409:
                break
    return failure
