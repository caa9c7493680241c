"""Serves routes, each behind the right that it names. An error is JSON with a `message`."""

import ssl
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from trimtab.operator.certificates.mounted import Certificate
from trimtab.operator.http.access import Access, token_of
from trimtab.operator.runtime.config import HttpsConfig
from trimtab.operator.runtime.metrics import Metrics
from trimtab.remote.client import ApiError
from trimtab.remote.wire import MAX_BODY_BYTES, PREFIX
from trimtab.remote.worker import WorkerError
from trimtab.scoring.errors import InputError, TrimtabError

_VERBS = {"GET": "get", "POST": "create"}


class Route(NamedTuple):
    method: str
    path: str  # after the version. If it has a `{namespace}`, the right is checked there
    resource: str | None  # as RBAC rules name it. With None, `answer` checks the caller itself
    answer: Callable[[web.Request], Awaitable[Any]]  # returns a response, or what msgspec can encode


def api_app(routes: Iterable[Route], access: Access, metrics: Metrics) -> web.Application:
    def guarded(route: Route) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            if (request.content_length or 0) > MAX_BODY_BYTES:
                raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
            namespace = request.match_info.get("namespace", "")
            if route.resource is not None:
                await access.require(token_of(request), _VERBS[route.method], route.resource, namespace)
            if isinstance(answer := await route.answer(request), web.Response):
                return answer
            return web.Response(body=msgspec.json.encode(answer), content_type="application/json")

        return handle

    @web.middleware
    async def report(request: web.Request, handler: Any) -> web.StreamResponse:
        try:
            response: web.StreamResponse = await handler(request)
        except web.HTTPError as error:
            retry = {key: value for key, value in error.headers.items() if key == "Retry-After"}
            response = web.json_response({"message": error.text}, status=error.status, headers=retry)
        except InputError as error:
            response = web.json_response({"message": str(error)}, status=400)
        except ApiError as error:
            response = web.json_response({"message": f"the API server failed: {error}"}, status=503)
        except WorkerError as error:
            response = web.json_response({"message": str(error)}, status=503)
        metrics.api_requests.labels(response.status).inc()
        return response

    app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[report])
    for route in routes:
        app.router.add_route(route.method, PREFIX + route.path, guarded(route))
    return app


async def serve(app: web.Application, host: str, port: int, tls: ssl.SSLContext | None = None) -> None:
    """Start serving an application. An empty `host` is every address, of IPv4 and of IPv6."""
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=tls).start()
    except OSError as error:
        raise TrimtabError(f"cannot listen on {host}:{port}: {error.strerror}") from None


async def serve_remote_scheduler(extender: web.Application, https: HttpsConfig | None) -> None:
    """Serve the extender beyond loopback, if so set. Requests book room, so callers need a certificate."""
    if https and https.extender_port:
        certificate = Certificate(https.certificate_folder, check_callers=True)
        await serve(extender, https.host, https.extender_port, certificate.server)
        await certificate.keep_current()
