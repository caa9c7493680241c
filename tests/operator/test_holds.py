import math

from msgspec.structs import replace

from tests.live import make_pod
from tests.queued import Queued


def test_a_nodes_services_share_a_hold_through_resizes_and_deletions(live):
    live.add_nodes("a")
    queued = Queued(live.cluster)

    def held():
        holds = queued.jobs.holds.table.records
        return sorted(
            (hold["requests"][0], math.isfinite(hold["gone_by_s"])) for hold in holds[holds["used"]]
        )

    def remove(pod):
        live.end(pod)
        queued.jobs.holds.deleted(pod.metadata.uid)

    first, second = make_pod(cpu="1", node="a"), make_pod(cpu="2", node="a")
    for pod in (first, second, second, make_pod(cpu="8", node="a", batch=True)):
        queued.see_pod(pod)
    assert held() == [(3, False), (8, False)]
    queued.see_pod(replace(first, spec=make_pod(cpu="4", node="a").spec))
    assert held() == [(6, False), (8, False)]
    queued.see_pod(
        replace(second, metadata=replace(second.metadata, deletion_timestamp="2030-01-01T00:00:00Z"))
    )
    assert held() == [(2, True), (4, False), (8, False)]
    remove(first)
    remove(second)
    assert held() == [(8, False)]
