"""Play the kubelet's part in the life of every bound pod: start it, end it, confirm its deletion.

One thread watches pods and sets timers. Another makes the writes as they fall due.
"""

import heapq
import itertools
import logging
import math
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Self

from trimtab.sandbox.api import Api, ApiError, Manifest, path_of
from trimtab.sandbox.manifests import DURATION, EXIT_CODE, TERMINATION

_log = logging.getLogger(__name__)
_RETRY_S = 0.5
_OVERTAKEN = (404, 409, 422)  # the pod has gone, or a namesake has taken its place


class PodLifecycle:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._running: dict[str, Manifest] = {}  # by UID
        self._steps_set: dict[str, set[str]] = {}  # by UID, so that no step is taken twice
        self._timers: list[tuple[float, int, Callable[[Manifest], None], Manifest]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        for loop in (self._watch, self._write):
            threading.Thread(target=loop, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        with self._changed:
            self._changed.notify()

    def running(self) -> list[Manifest]:
        """Return the pods that use their nodes now, those that are terminating included."""
        return list(self._running.copy().values())

    def _watch(self) -> None:
        while not self._closed.is_set():
            try:
                version = self._relist()
                while not self._closed.is_set():
                    for event in self._api.watch(path_of("pods"), version):
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] == "DELETED":
                            self._forget(event["object"]["metadata"]["uid"])
                        elif event["type"] != "BOOKMARK":
                            self._see(event["object"])
            except ApiError:
                self._closed.wait(_RETRY_S)

    def _relist(self) -> str:
        listing = self._api.get(path_of("pods"))
        for uid in self._steps_set.keys() - {pod["metadata"]["uid"] for pod in listing["items"]}:
            self._forget(uid)
        for pod in listing["items"]:
            self._see(pod)
        return str(listing["metadata"]["resourceVersion"])

    def _forget(self, uid: str) -> None:
        self._running.pop(uid, None)
        self._steps_set.pop(uid, None)

    def _see(self, pod: Manifest) -> None:
        if "nodeName" not in pod["spec"]:
            return
        uid, phase = pod["metadata"]["uid"], pod["status"]["phase"]
        if phase == "Running":
            self._running[uid] = pod
        else:
            self._running.pop(uid, None)

        if "deletionTimestamp" in pod["metadata"]:
            grace_s = pod["metadata"].get("deletionGracePeriodSeconds", 0)
            self._once(self._remove, pod, min(_annotated(pod, TERMINATION, 0), grace_s))
        elif phase == "Pending":
            self._once(self._start, pod, 0)
        elif phase == "Running":
            self._once(self._end, pod, min(_annotated(pod, DURATION, math.inf), _deadline_s(pod)))

    def _once(self, step: Callable[[Manifest], None], pod: Manifest, after_s: float) -> None:
        steps_set = self._steps_set.setdefault(pod["metadata"]["uid"], set())
        if step.__name__ not in steps_set and after_s < math.inf:
            steps_set.add(step.__name__)
            self._set_timer(step, pod, after_s)

    def _set_timer(self, step: Callable[[Manifest], None], pod: Manifest, after_s: float) -> None:
        with self._changed:
            heapq.heappush(self._timers, (time.monotonic() + after_s, next(self._order), step, pod))
            self._changed.notify()

    def _write(self) -> None:
        while not self._closed.is_set():
            with self._changed:
                wait_s = self._timers[0][0] - time.monotonic() if self._timers else math.inf
                if wait_s > 0:
                    self._changed.wait(min(wait_s, 1))
                    continue
                _, _, step, pod = heapq.heappop(self._timers)
            try:
                if pod["metadata"]["uid"] in self._steps_set:
                    step(pod)
            except ApiError as error:
                if error.status not in _OVERTAKEN:
                    self._set_timer(step, pod, _RETRY_S)

    def _start(self, pod: Manifest) -> None:
        now = _timestamp()
        self._report(pod, "Running", {"running": {"startedAt": now}}, startTime=now)

    def _end(self, pod: Manifest) -> None:
        if _deadline_s(pod) < _annotated(pod, DURATION, math.inf):
            self._report_exit(pod, 137, reason="DeadlineExceeded")
        else:
            self._report_exit(pod, int(min(_annotated(pod, EXIT_CODE, 0), 255)))

    def _remove(self, pod: Manifest) -> None:
        uid = pod["metadata"]["uid"]
        if uid in self._running:
            self._report_exit(pod, 143)
        self._api.delete(_path(pod), gracePeriodSeconds=0, preconditions={"uid": uid})

    def _report_exit(self, pod: Manifest, code: int, **status: str) -> None:
        ended = {"exitCode": code, "startedAt": pod["status"].get("startTime"), "finishedAt": _timestamp()}
        self._report(pod, "Failed" if code else "Succeeded", {"terminated": ended}, **status)

    def _report(self, pod: Manifest, phase: str, state: Manifest, **status: str) -> None:
        ready = phase == "Running"
        only_state = {"running": None, "terminated": None} | state
        containers = [
            {"name": each["name"], "image": each["image"], "ready": ready, "state": only_state}
            for each in pod["spec"]["containers"]
        ]
        conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": _timestamp()}]
        change = {
            "metadata": {"uid": pod["metadata"]["uid"]},
            "status": {"phase": phase, "conditions": conditions, "containerStatuses": containers, **status},
        }
        self._api.patch(f"{_path(pod)}/status", change, strategic=True)


def _annotated(pod: Manifest, key: str, default: float) -> float:
    text = pod["metadata"].get("annotations", {}).get(key)
    if text is None:
        return default
    try:
        if float(text) >= 0:
            return float(text)
    except ValueError:
        pass
    _log.warning("pod %s: ignoring %s, as %r is not a number from 0 up", pod["metadata"]["name"], key, text)
    return default


def _deadline_s(pod: Manifest) -> float:
    return float(pod["spec"].get("activeDeadlineSeconds", math.inf))


def _path(pod: Manifest) -> str:
    return path_of("pods", pod["metadata"]["name"], pod["metadata"]["namespace"])


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
