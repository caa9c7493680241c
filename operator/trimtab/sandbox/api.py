"""A thin client for the sandbox's API server: paths and plain dicts, safe to share between threads.

The `kubernetes` client builds a model of every reply, which would make simulated nodes the bottleneck.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import urllib3

from trimtab.scoring.errors import TrimtabError

Manifest: TypeAlias = dict[str, Any]

_GROUP_PATHS = {
    "apis/apps/v1": ("daemonsets", "deployments", "replicasets"),
    "apis/batch/v1": ("cronjobs", "jobs"),
    "apis/coordination.k8s.io/v1": ("leases",),
    "apis/scheduling.k8s.io/v1": ("priorityclasses",),
    "apis/trimtab.dev/v1alpha1": (
        "iterationmodels",
        "overloadmodels",
        "queues",
        "runtimemodels",
        "schedulingpolicies",
        "workloadprofiles",
    ),
}


def path_of(plural: str, name: str = "", namespace: str = "") -> str:
    """Build the path of an object or, without a name, of a collection.

    >>> path_of("pods", "web", "shop"), path_of("jobs")
    ('/api/v1/namespaces/shop/pods/web', '/apis/batch/v1/jobs')
    """
    group = next((path for path, plurals in _GROUP_PATHS.items() if plural in plurals), "api/v1")
    return "/" + "/".join(filter(None, (group, namespace and f"namespaces/{namespace}", plural, name)))


class ApiError(TrimtabError):
    """The API server refused a request or, with status 0, did not answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, url: str, ca_file: Path, token: str) -> None:
        self._headers = {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.connection_from_url(url, ca_certs=str(ca_file), maxsize=16, retries=False)

    def get(self, path: str) -> Manifest:
        return self._exchange("GET", path)

    def find(self, path: str) -> Manifest | None:
        """Return the object, or None if there is none."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def items(self, path: str) -> list[Manifest]:
        return list(self.get(path)["items"])

    def create(self, path: str, body: Manifest) -> Manifest:
        return self._exchange("POST", path, body)

    def patch(self, path: str, body: Manifest, *, strategic: bool = False) -> Manifest:
        """Merge `body` in. A strategic patch merges lists by key, but only built-in kinds take one."""
        kind = "strategic-merge-patch" if strategic else "merge-patch"
        return self._exchange("PATCH", path, body, f"application/{kind}+json")

    def delete(self, path: str, **options: object) -> None:
        """Delete an object or a collection. Keywords are DeleteOptions, such as `gracePeriodSeconds`."""
        self._exchange("DELETE", path, {"propagationPolicy": "Background", **options})

    def watch(self, path: str, since_version: str, for_s: int = 60) -> Iterator[Manifest]:
        """Yield the events of a collection until the server ends the watch."""
        query = f"watch=true&resourceVersion={since_version}&timeoutSeconds={for_s}&allowWatchBookmarks=true"
        response = self._send("GET", f"{path}?{query}", timeout=for_s + 10, preload_content=False)
        try:
            for line in response:
                event = msgspec.json.decode(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"the watch of {path} broke: {error}") from error
        finally:
            response.close()
            response.release_conn()

    def _exchange(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Manifest:
        payload = None if body is None else msgspec.json.encode(body)
        response = self._send(method, path, content_type, body=payload, timeout=60)
        return msgspec.json.decode(response.data, type=Manifest)

    def _send(
        self, method: str, path: str, content_type: str = "application/json", **options: Any
    ) -> urllib3.BaseHTTPResponse:
        headers = self._headers | {"Content-Type": content_type}
        try:
            response = self._pool.urlopen(method, path, headers=headers, **options)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"{method} {path}: {error}") from error
        if response.status >= 400:
            cause = response.data.decode(errors="replace")[:1000]
            raise ApiError(response.status, f"{method} {path}: {response.status} {cause}")
        return response
