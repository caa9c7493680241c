"""Asks every replica, in the caller's name, for what only one of them may know."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Sequence

import aiohttp
from yarl import URL

from trimtab.operator.httpapi.wire import PREFIX, TOKEN_HEADER

log = logging.getLogger(__name__)

TIMEOUT_S = 2.0


class Peers:
    def __init__(self, addresses: Sequence[str], tls: ssl.SSLContext) -> None:
        """An address is `host:port`, and a host may resolve to many replicas."""
        self._addresses, self._tls = addresses, tls

    async def ask(self, path: str, token: str) -> list[bytes]:
        """The bodies of the replicas that answered."""
        urls = [url for found in await asyncio.gather(*map(_resolve, self._addresses)) for url in found]
        timeout = aiohttp.ClientTimeout(TIMEOUT_S)
        async with aiohttp.ClientSession(headers={TOKEN_HEADER: token}, timeout=timeout) as session:
            bodies = await asyncio.gather(*(self._get(session, f"{url}{PREFIX}{path}") for url in urls))
        return [body for body in bodies if body]

    async def _get(self, session: aiohttp.ClientSession, url: str) -> bytes:
        try:
            # All replicas share one certificate, which cannot name their addresses.
            async with session.get(url, ssl=self._tls, server_hostname="localhost") as response:
                return await response.read() if response.status == 200 else b""
        except (aiohttp.ClientError, TimeoutError) as error:
            log.debug("No answer from %s: %r", url, error)
            return b""


async def _resolve(address: str) -> set[URL]:
    host, _, port = address.rpartition(":")
    try:
        async with asyncio.timeout(TIMEOUT_S):
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except OSError as error:
        log.warning("Cannot find the other replicas at %s: %r", address, error)
        return set()
    return {URL.build(scheme="https", host=str(entry[4][0]), port=int(port)) for entry in found}
