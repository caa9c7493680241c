"""Listening on a port, with or without the chart's certificate."""

import asyncio
import logging
import ssl
from pathlib import Path

from aiohttp import web

from trimtab.operator.config import HttpsConfig
from trimtab.scoring.errors import TrimtabError

log = logging.getLogger(__name__)

REREAD_S = 30.0


class Certificate:
    """The files of a mounted TLS Secret, which the kubelet replaces when the Secret changes."""

    def __init__(self, folder: Path, *, check_callers: bool = False) -> None:
        self._folder = folder
        self.server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.verify_mode = ssl.CERT_REQUIRED if check_callers else ssl.CERT_NONE
        self.client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts the other replicas, and nobody else
        self.authority = ""  # PEM
        self._loaded = b""
        self._load()

    async def keep_current(self) -> None:
        while True:
            await asyncio.sleep(REREAD_S)
            try:
                self._load()
            except TrimtabError as error:
                log.warning("%s", error)

    def _load(self) -> None:
        try:
            if (text := (self._folder / "tls.crt").read_bytes()) != self._loaded or not text:
                self.server.load_cert_chain(self._folder / "tls.crt", self._folder / "tls.key")
                for context in (self.server, self.client):
                    context.load_verify_locations(self._folder / "ca.crt")
                self.authority, self._loaded = (self._folder / "ca.crt").read_text(), text
        except OSError as error:
            raise TrimtabError(
                f"cannot load tls.crt, tls.key and ca.crt from {self._folder}: {error}"
            ) from None


async def serve(app: web.Application, host: str, port: int, tls: ssl.SSLContext | None = None) -> None:
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=tls).start()
    except OSError as error:
        raise TrimtabError(f"cannot listen on {host}:{port}: {error.strerror}") from None


async def serve_remote_scheduler(extender: web.Application, https: HttpsConfig | None) -> None:
    """A request books room, so beyond loopback the extender answers only callers with a certificate."""
    if https and https.extender_port:
        certificate = Certificate(https.certificate_folder, check_callers=True)
        await serve(extender, https.host, https.extender_port, certificate.server)
        await certificate.keep_current()
