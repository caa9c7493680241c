import asyncio
import json
import threading

import pytest

from trimtab.operator.api.client import ApiError
from trimtab.operator.api.watch import Watch
from trimtab.simcore.kube.objects import Pod


def pod(uid, version="5"):
    return {"metadata": {"uid": uid, "resourceVersion": version}}


class ScriptedApi:
    def __init__(self, *answers):
        self.answers, self.queries = list(answers), []

    def stream(self, method, path, query, timeout_s):
        self.queries.append(dict(query))
        if not self.answers:
            threading.Event().wait()
        answer = self.answers.pop(0)
        if isinstance(answer, Exception):
            raise answer
        text = "".join(json.dumps(part) + "\n" for part in answer).encode()
        yield from (text[at : at + 7] for at in range(0, len(text), 7))


@pytest.mark.parametrize(
    "failure", [ApiError("connection refused"), [{"type": "ERROR", "object": {"code": 410}}]]
)
def test_listing_again_passes_on_only_what_changed_while_the_watch_was_behind(failure):
    api = ScriptedApi(
        [{"metadata": {"continue": "more"}, "items": [pod("a")]}],
        [{"metadata": {"resourceVersion": "1"}, "items": [pod("b"), pod("same")]}],
        [{"type": "ADDED", "object": pod("c")}],
        failure,
        [{"metadata": {"resourceVersion": "9"}, "items": [pod("b", "8"), pod("same")]}],
    )
    seen, gone = [], []
    watch = Watch(api, "/pods", Pod, seen.append, lambda uid: gone.append((uid, watch.behind)))

    async def follow():
        task = asyncio.create_task(watch.run())
        async with asyncio.timeout(20):
            while len(api.queries) < 6:
                await asyncio.sleep(0.02)
        task.cancel()

    asyncio.run(follow())
    assert [found.metadata.uid for found in seen] == ["a", "b", "same", "c", "b"]
    assert sorted(gone) == [("a", True), ("c", True)]
    assert not watch.behind
    assert [query.get("resourceVersion") for query in api.queries[2:]] == ["1", "5", None, "9"]
