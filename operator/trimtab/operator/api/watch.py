"""A paged list and watch of one kind.

kopf spends 0.7 ms on an event, and loses the deletions that happen while it lists again. Here a thread
reads and decodes, and the event loop receives each object, then the full set of UIDs after every list.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import msgspec

from trimtab.operator.api.client import Api, ApiError, Envelope, Event, events, pages
from trimtab.operator.threads import off_loop

log = logging.getLogger(__name__)
_Kind = TypeVar("_Kind")

HANDOVER_OBJECTS = 25  # about a millisecond of the event loop
LONGEST_PAUSE_S = 8.0
GONE = 410


@dataclass
class Watch(Generic[_Kind]):
    api: Api
    path: str
    kind: type[_Kind]
    changed: Callable[[_Kind], None]
    deleted: Callable[[str], None]  # takes a UID
    synced: asyncio.Event = field(default_factory=asyncio.Event)
    _uids: set[str] = field(default_factory=set)

    async def run(self) -> None:
        await off_loop(self._follow, asyncio.get_running_loop())

    def _follow(self, loop: asyncio.AbstractEventLoop) -> None:
        version, pause_s = "", 0.25
        while not loop.is_closed():
            try:
                version = version or self._list(loop)
                for event, envelope in events(self.api, self.path, version):
                    version, pause_s = envelope.metadata.version, 0.25
                    self._hand_over(loop, event, envelope.metadata.uid)
            except (ApiError, msgspec.DecodeError) as error:
                log.warning("Watching %s: %s", self.path, error)
                if getattr(error, "status", GONE) in (GONE, 504):  # 504: the server is behind our version
                    version = ""
                pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
            time.sleep(pause_s)

    def _list(self, loop: asyncio.AbstractEventLoop) -> str:
        listed = set()
        for page in pages(self.api, self.path):
            items = page.items or []
            for first in range(0, len(items), HANDOVER_OBJECTS):
                some = items[first : first + HANDOVER_OBJECTS]
                uids = [msgspec.json.decode(raw, type=Envelope).metadata.uid for raw in some]
                listed.update(uids)
                self._uids.update(uids)  # even if this list breaks off, the next must account for them
                asyncio.run_coroutine_threadsafe(self._apply(self._decode(some)), loop).result()
        for uid in self._uids - listed:
            loop.call_soon_threadsafe(self.deleted, uid)
        self._uids = listed
        loop.call_soon_threadsafe(self.synced.set)
        return page.metadata.version

    def _hand_over(self, loop: asyncio.AbstractEventLoop, event: Event, uid: str) -> None:
        if event.type == "DELETED":
            self._uids.discard(uid)
            loop.call_soon_threadsafe(self.deleted, uid)
        elif event.type != "BOOKMARK":
            self._uids.add(uid)
            for item in self._decode([event.object]):
                loop.call_soon_threadsafe(self.changed, item)

    def _decode(self, raws: Sequence[msgspec.Raw]) -> list[_Kind]:
        items = []
        for raw in raws:
            try:
                items.append(msgspec.json.decode(raw, type=self.kind))
            except msgspec.ValidationError as error:
                log.warning("Skipping an unreadable object of %s: %s", self.path, error)
        return items

    async def _apply(self, items: list[_Kind]) -> None:
        for item in items:
            self.changed(item)
