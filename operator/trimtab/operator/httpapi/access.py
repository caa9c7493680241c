"""Who is calling, and whether they may: the API server answers both, and its answers are kept briefly."""

import hashlib
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from trimtab.operator.api.client import GROUP, Api
from trimtab.operator.httpapi.wire import TOKEN_HEADER
from trimtab.operator.threads import off_loop

REMEMBERED_S = 10.0  # so long a revoked right may still work
MAX_REMEMBERED = 4096
CALLS_PER_S = 20.0  # for each user
REVIEWS_PER_S = 50.0  # for all together, so that strangers cannot flood the API server through us
BURST_S = 5.0


@dataclass(slots=True)
class _Allowance:
    per_s: float
    _clear_s: float = field(default=0.0, init=False)  # when all that was spent will have been earned

    def spend(self) -> None:
        now_s = time.monotonic()
        if self._clear_s - now_s > BURST_S:
            raise web.HTTPTooManyRequests(text="too many requests", headers={"Retry-After": "1"})
        self._clear_s = max(self._clear_s, now_s) + 1 / self.per_s


def token_of(request: web.Request) -> str:
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    token = (request.headers.get(TOKEN_HEADER) or (bearer if scheme.lower() == "bearer" else "")).strip()
    if not token or not token.isascii():
        raise web.HTTPUnauthorized(text="the request has no bearer token")
    return token


class Access:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._reviews = _Allowance(REVIEWS_PER_S)
        self._calls: dict[Hashable, _Allowance] = {}
        self._answers: dict[Hashable, tuple[float, dict[str, Any]]] = {}

    async def require(self, token: str, verb: str, resource: str, namespace: str) -> None:
        """Raise an HTTP error unless the token's owner has this right in the group `trimtab.dev`."""
        digest = hashlib.sha256(token.encode()).digest()
        identity = await self._review(digest, "authentication.k8s.io/v1/tokenreviews", {"token": token})
        if not identity.get("authenticated"):
            raise web.HTTPUnauthorized(text="the cluster does not accept this token")
        user = dict(identity["user"])
        name = user.pop("username", "")
        _keep(self._calls, name, self._calls.get(name) or _Allowance(CALLS_PER_S)).spend()

        wish = {"group": GROUP, "resource": resource, "verb": verb, "namespace": namespace}
        question = user | {"user": name, "resourceAttributes": wish}
        key = (digest, verb, resource, namespace)
        verdict = await self._review(key, "authorization.k8s.io/v1/subjectaccessreviews", question)
        if not verdict.get("allowed"):
            where = f"in the namespace {namespace}" if namespace else "across the cluster"
            raise web.HTTPForbidden(text=f"{name} may not {verb} {resource}.{GROUP} {where}")

    async def _review(self, key: Hashable, path: str, spec: dict[str, Any]) -> dict[str, Any]:
        until_s, status = self._answers.get(key, (0.0, {}))
        if until_s <= time.monotonic():
            self._reviews.spend()
            status = (await off_loop(self._api.call, "POST", f"/apis/{path}", {"spec": spec}))["status"]
            _keep(self._answers, key, (time.monotonic() + REMEMBERED_S, status))
        return status


def _keep(table: dict[Hashable, Any], key: Hashable, value: Any) -> Any:
    table.pop(key, None)
    table[key] = value
    if len(table) > MAX_REMEMBERED:
        del table[next(iter(table))]
    return value
