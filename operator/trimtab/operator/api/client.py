"""Raw JSON over the `kubernetes` client, whose models cost twenty times as much as decoding does."""

import os
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

import kubernetes
import msgspec
import urllib3

from trimtab.scoring.errors import TrimtabError

GROUP, VERSION = "trimtab.dev", "v1alpha1"
OWN_API = f"/apis/{GROUP}/{VERSION}"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
TIMEOUT_S = 10.0
PAGE_OBJECTS = 500


def collection_path(prefix: str, plural: str, namespace: str | None) -> str:
    """The path of a namespace's objects or, without one, of the whole cluster's."""
    return f"{prefix}/namespaces/{quote(namespace, safe='')}/{plural}" if namespace else f"{prefix}/{plural}"


def pod_path(namespace: str, name: str = "") -> str:
    """The path of a pod or, without a name, of a namespace's pods."""
    return f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(name, safe='')}".removesuffix("/")


class ApiError(TrimtabError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status  # 0 when no answer came


class Api:
    """Calls block, and may come from any thread."""

    def __init__(self, client: Any) -> None:
        self.client = client

    @classmethod
    def connect(cls, context: str | None = None) -> "Api":
        """Log in as the pod's service account, or else from the kubeconfig."""
        configuration = kubernetes.client.Configuration()
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ and not context:
                kubernetes.config.load_incluster_config(configuration)
            else:
                kubernetes.config.load_kube_config(os.environ.get("KUBECONFIG"), context, configuration)
        except kubernetes.config.ConfigException as error:
            raise TrimtabError(f"cannot log in to a cluster: {error}") from None
        configuration.retries = False  # callers retry, each at its own pace
        configuration.connection_pool_maxsize = 16
        return cls(kubernetes.client.ApiClient(configuration))

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = "application/json",
        query: Mapping[str, Any] | None = None,
        timeout_s: float = TIMEOUT_S,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        chunks = self.stream(method, path, body, content_type, query, timeout_s, headers)
        try:
            return msgspec.json.decode(b"".join(chunks))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:  # such as a proxy's own page
            raise ApiError(f"{method} {path}: the answer is unreadable: {error}") from None

    def find(self, path: str, timeout_s: float = TIMEOUT_S) -> Any:
        """The object at `path`, or None if there is none."""
        try:
            return self.call("GET", path, timeout_s=timeout_s)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def items(self, path: str, selectors: Mapping[str, str]) -> Iterator[Any]:
        query = {**selectors, "limit": PAGE_OBJECTS}
        while True:
            page = self.call("GET", path, query=query)
            yield from page["items"] or []
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def stream(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = "application/json",
        query: Mapping[str, Any] | None = None,
        timeout_s: float = TIMEOUT_S,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[bytes]:
        """The response body, as it arrives."""
        _, url, headers, _, _ = self.client.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Accept": "application/json", "Content-Type": content_type, **(headers or {})},
            auth_settings=["BearerToken"],
        )
        try:
            timeouts_s = (min(timeout_s, TIMEOUT_S), timeout_s)
            response = self.client.call_api(method, url, headers, body, None, timeouts_s).response
            with response:
                if response.status >= 400:
                    raise ApiError(f"{method} {path}: {cause_of(response.data)}", response.status)
                yield from response.stream(2**16)
        except (urllib3.exceptions.HTTPError, kubernetes.client.ApiException, OSError) as error:
            raise ApiError(f"{method} {path}: {error}") from None


def namespace_of(context: str | None) -> str:
    """The namespace that kubectl would use."""
    try:
        contexts, current = kubernetes.config.list_kube_config_contexts(os.environ.get("KUBECONFIG"))
    except kubernetes.config.ConfigException:
        return "default"
    chosen = next((each for each in contexts if each["name"] == context), current)
    return str(chosen["context"].get("namespace") or "default")


def cause_of(body: bytes) -> str:
    try:
        return str(msgspec.json.decode(body)["message"])
    except (msgspec.DecodeError, KeyError, TypeError):
        return body[:200].decode(errors="replace")
