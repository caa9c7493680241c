"""A paged list and watch of one kind.

kopf spends 0.7 ms on an event, and loses the deletions that happen while it lists again. Here a thread
reads and decodes, and the event loop hears of each change once: a list passes on only what is new or gone.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import msgspec

from trimtab.operator.api.client import PAGE_OBJECTS, Api, ApiError, Cursor, Envelope, Event, events, pages
from trimtab.operator.threads import giving_way, in_turns, off_loop

log = logging.getLogger(__name__)
_Kind = TypeVar("_Kind")

LONGEST_PAUSE_S = 2.0
SMALL_PAGE = 100  # a page is decoded in one go, and by a second list the scheduler is calling
_ENVELOPE = msgspec.json.Decoder(Envelope)


@dataclass
class Watch(Generic[_Kind]):
    api: Api
    path: str
    kind: type[_Kind]
    changed: Callable[[_Kind], None]
    deleted: Callable[[str], None]  # takes a UID
    synced: asyncio.Event = field(default_factory=asyncio.Event)
    behind: bool = True  # from any error until the next list is handed over
    _versions: dict[str, str] = field(default_factory=dict)  # by UID, as handed over

    async def run(self) -> None:
        await off_loop(self._follow, asyncio.get_running_loop())

    def _follow(self, loop: asyncio.AbstractEventLoop) -> None:
        version, pause_s = "", 0.25
        while not loop.is_closed():
            try:
                version = version or self._list(loop)
                for event, envelope in events(self.api, self.path, version):
                    version, pause_s = envelope.metadata.version, 0.25
                    self._hand_over(loop, event, envelope.metadata)
            except (ApiError, msgspec.DecodeError) as error:
                # A resumed watch does not say when it has caught up, and a list does.
                self.behind, version, pause_s = True, "", min(2 * pause_s, LONGEST_PAUSE_S)
                log.warning("Watching %s: %s", self.path, error)
            time.sleep(pause_s)

    def _list(self, loop: asyncio.AbstractEventLoop) -> str:
        unlisted = self._versions.copy()
        for page in pages(self.api, self.path, size=SMALL_PAGE if unlisted else PAGE_OBJECTS):
            news = []
            for raw in giving_way(page.items or ()):
                meta = _ENVELOPE.decode(raw).metadata
                if unlisted.pop(meta.uid, None) != meta.version:
                    news.append((meta, raw))
            _tell(loop, self.changed, self._decode(news))
        for uid in unlisted:
            del self._versions[uid]
        _tell(loop, self.deleted, list(unlisted))
        self.behind = False
        loop.call_soon_threadsafe(self.synced.set)
        return page.metadata.version

    def _hand_over(self, loop: asyncio.AbstractEventLoop, event: Event, meta: Cursor) -> None:
        if event.type == "DELETED":
            self._versions.pop(meta.uid, None)
            loop.call_soon_threadsafe(self.deleted, meta.uid)
        elif event.type != "BOOKMARK":
            for item in self._decode([(meta, event.object)]):
                loop.call_soon_threadsafe(self.changed, item)

    def _decode(self, news: Sequence[tuple[Cursor, msgspec.Raw]]) -> list[_Kind]:
        items = []
        for _, raw in giving_way(news):
            try:
                items.append(msgspec.json.decode(raw, type=self.kind))
            except msgspec.ValidationError as error:
                log.warning("Skipping an unreadable object of %s: %s", self.path, error)
        self._versions.update((meta.uid, meta.version) for meta, _ in news)
        return items


def _tell(loop: asyncio.AbstractEventLoop, listener: Callable[[_Kind], None], news: list[_Kind]) -> None:
    """Returns when the event loop has heard it all."""

    async def tell() -> None:
        async for item in in_turns(news):
            listener(item)

    if news:
        asyncio.run_coroutine_threadsafe(tell(), loop).result()
