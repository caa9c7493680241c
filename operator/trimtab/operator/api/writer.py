"""Background writes to the API server: by the leader only, and within a budget."""

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import Any

from trimtab.operator.api.client import Api, ApiError
from trimtab.operator.api.lease import Lease
from trimtab.operator.metrics import Metrics
from trimtab.operator.threads import off_loop

log = logging.getLogger(__name__)


class Writer:
    def __init__(self, api: Api, lease: Lease, metrics: Metrics, writes_per_s: float) -> None:
        self.lease = lease
        self._api, self._metrics = api, metrics
        self._gap_s = 1 / writes_per_s
        self._next_s = 0.0

    async def write(
        self,
        kind: str,
        method: str,
        path: str,
        body: Any,
        content_type: str,
        query: Mapping[str, Any] | None = None,
    ) -> Any:
        """Wait for a turn, then write. `kind` labels the error metric."""
        turn_s = max(self._next_s, time.monotonic())
        self._next_s = turn_s + self._gap_s
        await asyncio.sleep(turn_s - time.monotonic())
        if not self.lease.held:
            raise ApiError("this replica no longer leads")
        try:
            return await off_loop(self._api.call, method, path, body, content_type, query)
        except ApiError as error:
            self._metrics.write_errors.labels(kind).inc()
            log.warning("%s", error)
            raise
