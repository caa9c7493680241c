import asyncio
import json
import threading

from trimtab.operator.api.client import ApiError
from trimtab.operator.api.watch import Watch
from trimtab.simcore.kube.objects import Pod


def pod(uid):
    return {"metadata": {"uid": uid, "resourceVersion": "5"}}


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


def test_a_deletion_during_an_expired_watch_is_found_by_listing_again():
    api = ScriptedApi(
        [{"metadata": {"continue": "more"}, "items": [pod("a")]}],
        [{"metadata": {"resourceVersion": "1"}, "items": [pod("b")]}],
        [{"type": "ADDED", "object": pod("c")}],
        ApiError("connection refused"),
        [{"type": "ERROR", "object": {"code": 410, "message": "too old"}}],
        [{"metadata": {"resourceVersion": "9"}, "items": [pod("b")]}],
    )
    seen, gone = [], []

    async def follow():
        task = asyncio.create_task(Watch(api, "/pods", Pod, seen.append, gone.append).run())
        async with asyncio.timeout(20):
            while len(gone) < 2:
                await asyncio.sleep(0.02)
        task.cancel()

    asyncio.run(follow())
    assert [found.metadata.uid for found in seen] == ["a", "b", "c", "b"]
    assert sorted(gone) == ["a", "c"]
    assert [query.get("resourceVersion") for query in api.queries[2:5]] == ["1", "5", "5"]
