"""Admitted Jobs whose nodes go, or whose start an outage has held up."""

import msgspec
import pytest

from tests.support.live import make_node
from tests.support.queued import Queued, job_json
from trimtab.kube import annotations
from trimtab.kube.objects import Job, Meta, Owner, Pod
from trimtab.operator.queues import lifecycle


def add_node(live, name, pool="batch", **changes):
    meta = Meta(name=name, uid=name, labels={"pool": pool})
    live.cluster.nodes.changed(msgspec.structs.replace(make_node(name, cores=8), metadata=meta, **changes))


@pytest.fixture
def queued(live):
    """A gang is admitted to the pool's two nodes."""
    for name, pool in (("a", "batch"), ("b", "batch"), ("outside", "web")):
        add_node(live, name, pool)
    queued = Queued(live.cluster, nodeSelector={"pool": "batch"})
    queued.see(job_json("gang", 8, pods=2, limit_s=1000))
    queued.settle()
    return queued


def pod_of_gang(queued, name, sent_to="a"):
    template = msgspec.convert(queued.manifests["gang"], Job).spec.template
    owners = (Owner("Job", "gang", "gang", controller=True),)
    meta = msgspec.structs.replace(template.metadata, name=name, uid=name, owner_references=owners)
    return Pod(msgspec.structs.replace(meta, annotations={annotations.PLANNED_NODE: sent_to}), template.spec)


def rollbacks(queued):
    return [body for _, _, body in queued.writer.writes if body.get("spec", {}).get("suspend")]


def test_a_job_that_loses_a_node_before_any_pod_runs_rejoins_the_queue_without_backoff(queued, live):
    queued.see_pod(pod_of_gang(queued, "first", sent_to="b"))
    live.now_s += lifecycle.STRANDED_S + 1
    queued.settle()
    assert rollbacks(queued) == []

    live.cluster.nodes.deleted("b")
    queued.settle()
    assert len(rollbacks(queued)) == 1
    assert annotations.retry_of(queued.jobs.by_uid["gang"].gang) == annotations.Retry()


def test_a_start_that_timed_out_while_nobody_led_gets_time_to_recover(queued, live):
    queued.see_pod(pod_of_gang(queued, "first"))
    live.now_s += 600
    queued.writer.lease.since_s = live.now_s
    queued.settle()
    assert rollbacks(queued) == []

    live.now_s += lifecycle.RECOVERY_S
    queued.settle()
    assert len(rollbacks(queued)) == 1


def test_pools_are_divided_anew_only_for_a_node_that_joins_or_leaves_one(queued, live):
    pools = queued.planner.pools
    add_node(live, "stranger", "web")
    live.cluster.nodes.deleted("outside")
    assert not pools.refresh()
    for pool, members in (("batch", ["a", "b", "stranger"]), ("web", ["a", "b"])):
        add_node(live, "stranger", pool)
        assert pools.refresh()
        assert list(pools.by_name["batch"].members.numbers) == members
