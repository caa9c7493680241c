"""The filter and prioritize verbs.

The filter refuses nothing. Refused pods keep the scheduler spinning, autoscalers cannot see why they
wait, and a crash would let them all go at once. Overload is avoided by rank instead.
"""

import time
from collections.abc import Awaitable, Callable

from aiohttp import web

from trimtab.operator.cluster.cluster import Cluster
from trimtab.operator.extender import wire
from trimtab.operator.metrics import Metrics
from trimtab.scoring.errors import InputError
from trimtab.scoring.placement.ranking import NO_OPINION


class Extender:
    def __init__(self, cluster: Cluster, metrics: Metrics) -> None:
        self._cluster, self._metrics = cluster, metrics

    def filter(self, body: bytes) -> bytes:
        return wire.filter_reply(wire.decode(body))

    def prioritize(self, body: bytes) -> bytes:
        request = wire.decode(body)
        ranks = self._cluster.rank(request.pod, request.node_names, time.time())["rank"].tolist()
        if not ranks or ranks[0] == NO_OPINION:
            outcome, ranks = "no_metrics", []
        elif not self._cluster.tables.policy.steers:
            outcome, ranks = "shadow", []
        else:
            outcome = "ranked"
        self._metrics.decisions[outcome].inc()
        return wire.prioritize_reply(request.node_names, ranks or [NO_OPINION] * len(request.node_names))

    def app(self) -> web.Application:
        app = web.Application(client_max_size=wire.MAX_BODY_BYTES)
        app.router.add_post("/filter", self._handler("filter", self.filter))
        app.router.add_post("/prioritize", self._handler("prioritize", self.prioritize))
        return app

    def _handler(
        self, verb: str, answer: Callable[[bytes], bytes]
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        duration, refused = self._metrics.request_duration.labels(verb), self._metrics.refused.labels(verb)

        def refuse(status: int, cause: str) -> web.Response:
            refused.inc()
            return web.json_response({"Error": cause}, status=status)

        async def handle(request: web.Request) -> web.Response:
            started_s = time.perf_counter()
            try:
                if (request.content_length or 0) > wire.MAX_BODY_BYTES:
                    raise web.HTTPRequestEntityTooLarge(wire.MAX_BODY_BYTES, request.content_length or 0)
                reply = answer(await request.read())
            except web.HTTPRequestEntityTooLarge:
                return refuse(413, f"the body is larger than {wire.MAX_BODY_BYTES} bytes")
            except (InputError, web.RequestPayloadError) as error:
                return refuse(400, str(error))
            duration.observe(time.perf_counter() - started_s)
            return web.Response(body=reply, content_type="application/json")

        return handle
