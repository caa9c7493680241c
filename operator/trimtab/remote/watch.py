"""Follows one kind of object with a paged list and a watch.

kopf spends 0.7 ms on an event, and loses the deletions that happen while it relists. Here a thread
reads the changes, and the event loop hears of each once: a list passes on only what is new or gone.
Given a worker, a long list is read and compared there, and only the fields that are needed come back.

A broken watch resumes from the last version that it saw. It relists only when the server no longer has
the changes since that version.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from trimtab.remote.client import PAGE_OBJECTS, WATCH_S, Api, ApiError, Cursor, Envelope, Event, events, pages
from trimtab.remote.threads import in_turns, on_own_thread
from trimtab.remote.worker import Worker, WorkerError

log = logging.getLogger(__name__)
_Kind = TypeVar("_Kind")

SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.125, 2.0
GRACE_S = 5.0  # a watch that catches up within this time never counts as behind
CATCH_UP_S, CAUGHT_UP_EVENTS = 1, 1000  # a backlog arrives at over ten times this rate
ABSENT_S = 10.0  # between looks for an optional kind that the cluster does not have
_ENVELOPE = msgspec.json.Decoder(Envelope)


class _News(NamedTuple):
    """What one page of a list has shown."""

    versions: dict[str, str]  # by UID, of the objects that are new or have changed
    objects: list[bytes]  # those of them that are readable, cut down to the fields of their kind
    gone: list[str]  # only the last page knows
    version: str  # of the collection


@dataclass
class Watch(Generic[_Kind]):
    api: Api
    path: str
    kind: type[_Kind]
    changed: Callable[[_Kind], None]
    deleted: Callable[[str], None]  # takes a UID
    is_optional: bool = False  # the cluster may lack the kind, and gain or lose it at any time
    worker: Worker | None = None
    synced: asyncio.Event = field(default_factory=asyncio.Event)
    _versions: dict[str, str] = field(default_factory=dict)  # by UID, as handed over
    _version: str = ""  # of the collection, to resume from; empty when it must be listed
    _current_until_s: float = 0.0  # on the monotonic clock; infinite while the stream is unbroken

    @property
    def behind(self) -> bool:
        """Whether changes may have been missed for too long to act on what was handed over."""
        return time.monotonic() >= self._current_until_s

    async def run(self) -> None:
        await on_own_thread(partial(self._follow, asyncio.get_running_loop()))

    def _follow(self, loop: asyncio.AbstractEventLoop) -> None:
        failures = 0
        while not loop.is_closed():
            try:
                self._version = self._version or self._list(loop)
                self._stream(loop)
                failures = 0
                time.sleep(SHORTEST_PAUSE_S)  # in case a proxy ends each watch at once
            except (ApiError, msgspec.DecodeError, WorkerError) as error:
                if self.is_optional and isinstance(error, ApiError) and error.status == 404:
                    self._note_absence(loop)
                    continue
                failures += 1
                self._current_until_s = min(self._current_until_s, time.monotonic() + GRACE_S)
                if not _can_resume(error):
                    self._version, self._current_until_s = "", 0.0
                _back_off(self.path, error, failures)

    def _stream(self, loop: asyncio.AbstractEventLoop) -> None:
        """Hand over events until the server ends the watch.

        A resumed watch does not say when it has caught up, so short ones follow until one brings few events.
        """
        duration_s = WATCH_S if self._current_until_s == math.inf else CATCH_UP_S
        count = 0
        for event, envelope in events(self.api, self.path, self._version, duration_s):
            self._hand_over(loop, event, envelope.metadata)
            self._version, count = envelope.metadata.version, count + 1
        if count < CAUGHT_UP_EVENTS:
            self._current_until_s = math.inf

    def _note_absence(self, loop: asyncio.AbstractEventLoop) -> None:
        gone, self._versions, self._version = list(self._versions), {}, ""
        _tell(loop, self.deleted, gone)
        self._current_until_s = math.inf
        loop.call_soon_threadsafe(self.synced.set)
        time.sleep(ABSENT_S)

    def _list(self, loop: asyncio.AbstractEventLoop) -> str:
        asked, decoder = (self.api, self.path, self.kind, self._versions.copy()), _decoder_of(self.kind)
        is_short = self.synced.is_set() and len(self._versions) <= PAGE_OBJECTS  # not worth waking a worker
        worker = None if is_short else self.worker
        for news in worker.iterate(_list_news, *asked) if worker else _list_news(*asked):
            self._versions |= news.versions
            _tell(loop, self.changed, map(decoder.decode, news.objects))
        for uid in news.gone:
            del self._versions[uid]
        _tell(loop, self.deleted, news.gone)
        self._current_until_s = math.inf
        loop.call_soon_threadsafe(self.synced.set)
        return news.version

    def _hand_over(self, loop: asyncio.AbstractEventLoop, event: Event, meta: Cursor) -> None:
        if event.type == "DELETED":
            self._versions.pop(meta.uid, None)
            loop.call_soon_threadsafe(self.deleted, meta.uid)
        elif event.type != "BOOKMARK":
            for item in _readable(self.path, self.kind, [event.object]):
                loop.call_soon_threadsafe(self.changed, item)
            self._versions[meta.uid] = meta.version


def _list_news(api: Api, path: str, kind: type[Any], unlisted: dict[str, str]) -> Iterator[_News]:
    """List a collection, and compare it with these versions, by UID."""

    def before_retry(error: ApiError, failures: int) -> None:
        if not error.is_outage:
            raise error
        _back_off(path, error, failures)

    for page in pages(api, path, before_retry=before_retry):
        listed = ((_ENVELOPE.decode(raw).metadata, raw) for raw in page.items or ())
        changed = [(meta, raw) for meta, raw in listed if unlisted.pop(meta.uid, None) != meta.version]
        objects = list(map(msgspec.json.encode, _readable(path, kind, (raw for _, raw in changed))))
        gone = [] if page.metadata.token else list(unlisted)
        yield _News({meta.uid: meta.version for meta, _ in changed}, objects, gone, page.metadata.version)


_decoder_of: Callable[[Any], "msgspec.json.Decoder[Any]"] = cache(msgspec.json.Decoder)


def _readable(path: str, kind: type[_Kind], raws: Iterable[msgspec.Raw]) -> Iterator[_Kind]:
    for raw in raws:
        try:
            yield _decoder_of(kind).decode(raw)
        except msgspec.ValidationError as error:
            log.warning("Skipping an unreadable object of %s: %s", path, error)


def _back_off(path: str, error: Exception, failures: int) -> None:
    # One break is routine: load balancers drop connections, and a busy server turns requests away.
    level = logging.INFO if failures == 1 else logging.WARNING
    log.log(level, "The watch of %s broke, and will resume: %s", path, error)
    pause_s = min(SHORTEST_PAUSE_S * 2 ** min(failures, 10), LONGEST_PAUSE_S)
    time.sleep(max(pause_s, error.retry_after_s if isinstance(error, ApiError) else 0))


def _can_resume(error: Exception) -> bool:
    """Whether a watch from the same version may work.

    It cannot if that version has expired, or lies in the future, as it does after etcd is restored.
    An event that cannot be read would only come again.
    """
    if not isinstance(error, ApiError):
        return False
    return error.status != 410 and "Too large resource version" not in str(error)


def _tell(loop: asyncio.AbstractEventLoop, listener: Callable[[_Kind], None], news: Iterable[_Kind]) -> None:
    """Pass each item to a listener on the event loop, and return once it has heard them all."""

    async def tell() -> None:
        async for item in in_turns(news):
            listener(item)

    asyncio.run_coroutine_threadsafe(tell(), loop).result()
