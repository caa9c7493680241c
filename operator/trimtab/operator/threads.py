"""Two ways to keep the event loop free for the scheduler: another thread, or short turns.

The threads are daemons, so that a call which hangs cannot hold up an exit.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Item = TypeVar("_Item")

TURN_S = 0.0003  # a call from the scheduler waits behind about three turns


async def off_loop(
    work: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    future: Future[_Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


async def in_turns(items: Iterable[_Item]) -> AsyncIterator[_Item]:
    """Let the event loop do its other work whenever these have taken a turn's time."""
    until_s = time.perf_counter() + TURN_S
    for item in items:
        yield item
        if time.perf_counter() >= until_s:
            await asyncio.sleep(0)
            until_s = time.perf_counter() + TURN_S
