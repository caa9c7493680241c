"""Frees held Jobs without an operator."""

from concurrent.futures import ThreadPoolExecutor

import msgspec

from trimtab.operator.api.client import MERGE_PATCH, Api, ApiError, collection_path
from trimtab.operator.queues import marks
from trimtab.operator.queues.marks import Stage
from trimtab.simcore.kube.objects import Job

_PARALLEL_WRITES = 8
_ATTEMPTS = 6


def release_jobs(api: Api, namespace: str | None = None) -> tuple[int, list[ApiError]]:
    """Resume every Job that waits for a queue, oldest first. Returns how many went, and why any did not."""
    path = collection_path("/apis/batch/v1", "jobs", namespace)
    jobs = (msgspec.convert(item, Job) for item in api.items(path, {"labelSelector": marks.QUEUE}))
    held = sorted(filter(_is_held, jobs), key=lambda job: job.metadata.creation_timestamp)
    with ThreadPoolExecutor(_PARALLEL_WRITES) as threads:
        errors = [error for error in threads.map(lambda job: _release(api, job), held) if error]
    return len(held) - len(errors), [error for error in errors if error.status != 404]


def _is_held(job: Job) -> bool:
    """Only the operator knows its scheduler's name, so any will do."""
    return marks.stage_of(job, job.spec.template.spec.scheduler_name) in (Stage.WAITING, Stage.WITHDRAWN)


def _release(api: Api, job: Job) -> ApiError | None:
    path, failure = marks.path_of(job), None
    for _ in range(_ATTEMPTS):
        try:
            if failure:
                job = msgspec.convert(api.call("GET", path), Job)
            if _is_held(job) and job.status.start_time:
                reply = api.call("PATCH", f"{path}/status", marks.forgetting_start(job), MERGE_PATCH)
                job = msgspec.convert(reply, Job)
            if _is_held(job):
                api.call("PATCH", path, marks.releasing(job), MERGE_PATCH)
            return None
        except ApiError as error:
            failure = error
            if error.status != 409:
                break
    return failure
