"""The races and odd inputs that a real cluster produces too rarely to test there."""

import asyncio
import operator

import msgspec
import pytest

from tests.support.live import make_pod, pod_json
from tests.support.queued import Queued, job_json, merge
from tests.support.toy_cluster import apply_json_patch
from trimtab.kube import annotations
from trimtab.kube.constraints import admits
from trimtab.kube.jobs import pod_of
from trimtab.kube.objects import Job, Pod, PodSpec
from trimtab.kube.queue_spec import QueueSpec
from trimtab.kube.requests import effective_requests
from trimtab.operator.queues.kinds.batch_job import BatchJob
from trimtab.operator.queues.routes import QueueRoutes
from trimtab.operator.runtime import holds
from trimtab.operator.webhook.pods import mutate_pod
from trimtab.remote.client import ApiError
from trimtab.remote.worker import Worker
from trimtab.scoring.errors import InputError


@pytest.fixture
def queued(live):
    live.add_nodes("a", cores=8)
    return Queued(live.cluster)


async def passes(queued, count=2):
    for _ in range(count):
        await queued.planner.plan_all()
        await asyncio.sleep(0.01)


def plan(queued, namespace=None):
    asyncio.run(passes(queued))
    (view,) = QueueRoutes(queued.planner).describe(list(queued.jobs.by_uid.values()), namespace)
    return {job.name: job for job in view.jobs}


def pod_of_job(name, **options):
    pod = pod_json(batch=True, schedulerName="trimtab", **options)
    pod["metadata"]["ownerReferences"] = [{"kind": "Job", "name": name, "uid": name, "controller": True}]
    pod["metadata"]["annotations"][annotations.ADMITTED_BY] = "batch"
    return msgspec.convert(pod, Pod)


def test_an_admission_holds_its_room_before_the_watch_shows_it_and_is_written_once(queued):
    first = queued.see(job_json("first", 8))
    queued.see(job_json("second", 8))
    plan(queued)
    queued.jobs.changed(msgspec.convert(first, Job))  # the same version, from a new list
    assert plan(queued)["second"].reason == "RunningJobs"
    [(_, _, patch)] = queued.writer.writes
    assert patch["metadata"]["resourceVersion"] == first["metadata"]["resourceVersion"]


def test_a_job_that_changed_under_its_admission_keeps_its_turn(queued):
    first = queued.see(job_json("first", 8))
    queued.see(job_json("second", 8))
    queued.writer.error = ApiError("conflict", 409)
    plan(queued)
    queued.writer.error = None
    queued.see(first)
    plan(queued)
    assert queued.admitted() == ["first"]


def test_an_unanswered_write_keeps_its_room_and_a_refused_one_gives_it_up(queued, monkeypatch):
    monkeypatch.setattr(holds, "RETRY_S", 0.001)
    queued.see(job_json("first", 8))
    queued.see(job_json("second", 8))

    async def story():
        queued.writer.error = ApiError("timed out")
        await passes(queued)
        assert [queued_job.stage for queued_job in queued.jobs.by_uid.values()] == ["Admitted", "Waiting"]
        queued.writer.error = ApiError("denied", 403)
        await asyncio.sleep(0.05)
        queued.writer.error = None
        await passes(queued)

    asyncio.run(story())
    assert queued.admitted() == ["second"]


def test_a_follower_plans_and_writes_only_once_it_leads(queued):
    queued.writer.lease.held = False
    queued.see(job_json("first", 8))
    assert (plan(queued)["first"].reason, queued.admitted()) == ("Starting", [])
    queued.writer.lease.held = True
    plan(queued)
    assert queued.admitted() == ["first"]


def test_a_pod_that_the_webhook_missed_is_steered_to_a_planned_place_of_its_own(queued, live):
    live.add_nodes("b", cores=4)
    queued.see(job_json("gang", 4, pods=3))
    plan(queued)
    pods = [pod_of_job("gang") for _ in range(4)]
    assert queued.jobs.planned_node(pods[0], ["elsewhere"]) is None
    assert [queued.jobs.planned_node(pod, ["b", "a"]) for pod in pods] == ["b", "a", "a", "b"]


def test_a_pod_that_is_just_ending_opens_no_hole(queued, live):
    queued.see_pod(make_pod(cpu="6", node="a", batch=True, activeDeadlineSeconds=100))
    queued.see(job_json("big", 8, limit_s=100))
    live.now_s += 102
    queued.see(job_json("small", 2, limit_s=30))
    assert plan(queued)["small"].reason == "WouldDelay"


def test_only_a_pod_that_would_outstay_the_hole_is_steered_away(queued, live):
    queued.see_pod(make_pod(cpu="6", node="a", batch=True, activeDeadlineSeconds=100))
    queued.see(job_json("big", 7, limit_s=100))
    plan(queued)
    pods = [make_pod(cpu="2"), make_pod(cpu="1"), make_pod(cpu="2", activeDeadlineSeconds=50)]
    clear = [live.cluster.rank(pod, ["a", "new"], live.now_s).names for pod in pods]
    assert clear == [["new"], ["a", "new"], ["a", "new"]]


def test_a_pod_that_is_booked_on_reserved_room_is_named_before_it_binds(queued, live):
    queued.see_pod(make_pod(cpu="6", node="a", batch=True, activeDeadlineSeconds=100))
    queued.see(job_json("big", 8, limit_s=100))
    plan(queued)
    live.cluster.book(service := make_pod(cpu="2"), "a", live.now_s)
    assert service.metadata.name in plan(queued)["big"].revision.message


def test_nodes_that_exist_are_used_before_new_ones(live):
    live.add_nodes("a", cores=8)
    queued = Queued(
        live.cluster, scaling={"maxNodes": 2, "node": {"allocatable": {"cpu": 8, "memory": "9Gi"}}}
    )
    for name in ("first", "second", "third"):
        queued.see(job_json(name, 8))
    views = plan(queued)
    assert (views["first"].nodes, views["second"].reason, views["third"].position) == (
        ["a"],
        "AwaitingNodes",
        1,
    )


def test_a_vast_gang_is_set_aside(queued):
    queued.see(job_json("vast", pods=2**31 - 1))
    queued.see(job_json("small"))
    assert (plan(queued)["vast"].reason, queued.admitted()) == ("TooLarge", ["small"])


def test_a_namespace_is_not_told_the_names_of_another(queued):
    queued.see_pod(make_pod(cpu="6", node="a", batch=True, activeDeadlineSeconds=100))
    queued.see(job_json("secret", 8, limit_s=100, namespace="theirs"))
    queued.see(job_json("mine", 2, limit_s=500))
    assert plan(queued)["mine"].blocked_by == "theirs/secret"
    assert b"secret" not in msgspec.json.encode(plan(queued, "default"))


def test_a_job_that_an_earlier_release_pinned_is_unpinned_pod_by_pod_and_at_a_rollback(queued, live):
    def only(node):
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        return {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        }

    pinned = admitted_json("pinned", live.now_s)
    pinned["spec"]["template"]["spec"]["affinity"] = only("gone")
    queued.see(pinned)
    plan(queued)
    pod = msgspec.json.decode(msgspec.json.encode(pod_of_job("pinned", affinity=only("gone"))))
    apply_json_patch(pod, mutate_pod(live.cluster.tables, queued.jobs, msgspec.json.encode(pod)))
    queued.see_pod(msgspec.convert(pod, Pod))
    plan(queued)
    assert admits(live.cluster.nodes.by_name["a"], msgspec.convert(pod["spec"], PodSpec))
    assert queued.writer.writes[-1][2]["metadata"]["annotations"][annotations.PLANNED_NODE] == "a"
    merge(pinned, queued.jobs.by_uid["pinned"].gang.requeueing().patch)
    assert pinned["spec"]["template"]["spec"]["affinity"] == {"nodeAffinity": {}}


@pytest.mark.parametrize(
    ("options", "limit_s"),
    [
        ({}, None),
        ({"activeDeadlineSeconds": 10, "pods": 2, "job": {"completions": 5}}, 30),
        ({"activeDeadlineSeconds": 10, "limit_s": 7}, 7),
        ({"annotations": {annotations.ESTIMATE: " 90 "}, "limit_s": 600}, 90),
        *(
            ({"annotations": {annotations.ESTIMATE: text}}, None)
            for text in ("soon", "nan", "-1", "0", "inf")
        ),
    ],
)
def test_the_declared_run_time(live, options, limit_s):
    gang = BatchJob(msgspec.convert(job_json("job", **options), Job))
    assert Queued(live.cluster).jobs.real_pods.pod_sets_of(gang, {})[0].run_time_key.limit_s == limit_s


def test_limits_stand_in_for_missing_requests():
    containers = [{"resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "2", "nvidia.com/gpu": "1"}}}]
    job = msgspec.convert(job_json("job", containers=containers), Job)
    assert effective_requests(pod_of(job)) == {"cpu": 1, "nvidia.com/gpu": 1}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"policy": "policy.yaml"}, "not a built-in policy"),
        ({"policy": {"disciplin": "easy"}}, "policy.disciplin: unknown key"),
        ({"scaling": {"maxNodes": 2}}, "scaling.node"),
        ({"scaling": {"maxNodes": 2, "node": {"allocatable": {"cpu": "lots"}}}}, "not a quantity"),
    ],
)
def test_a_wrong_queue_is_refused_by_key(spec, cause):
    with pytest.raises(InputError, match=cause):
        QueueSpec.parse(spec, "spec")


def admitted_json(name, time_s, **admission):
    manifest = job_json(name, job={"suspend": False})
    text = msgspec.json.encode({"time": time_s, "pods": 1, "nodes": {"gone": 1}} | admission).decode()
    manifest["metadata"]["annotations"] = {annotations.ADMISSION: text}
    return manifest


@pytest.mark.parametrize(
    "odd", [{"nodes": {"gone": 10**8}}, {"nodes": {"a": 10**19}}, {"estimateSeconds": -1}]
)
def test_an_admission_edited_out_of_range_counts_as_none(queued, live, odd):
    queued.see(admitted_json("edited", live.now_s, **odd))
    queued.see(job_json("plain"))
    assert (plan(queued)["edited"].stage, queued.admitted()) == ("NotHeld", ["plain"])


def test_shadow_mode_takes_back_an_admission_whose_node_has_gone(queued, live):
    queued.see(admitted_json("pinned", live.now_s))
    live.follow(mode="shadow")
    plan(queued)
    assert queued.writer.writes == []
    live.now_s += 121
    plan(queued)
    assert [patch["spec"] for _, _, patch in queued.writer.writes] == [{"suspend": True}]


@pytest.mark.parametrize(("admitted_ago_s", "writes"), [(0, 1), (3600, 0)])
def test_a_restart_rolls_back_a_partial_start_but_not_a_gang_that_replaces_a_pod(
    queued, live, admitted_ago_s, writes
):
    gang = admitted_json("gang", live.now_s - admitted_ago_s, pods=2, nodes={"a": 1, "gone": 1})
    gang["spec"] |= {"parallelism": 2, "completions": 2}
    queued.see_pod(pod_of_job("gang", node="a"))
    queued.see_pod(pod_of_job("gang"))
    queued.see(gang)
    live.now_s += 121
    plan(queued)
    assert len(queued.writer.writes) == writes


@pytest.mark.parametrize("policy", ["conservative", {"teams": {"a": {"namespaces": ["default"]}}}])
def test_a_worker_decides_as_this_process_does(live, policy):
    def planned(call):
        queued = Queued(live.cluster, policy=policy)
        queued.planner.call, queued.writer.lease.held = call, False
        for name in "abc":
            queued.see(job_json(name, 8, limit_s=100))
        asyncio.run(passes(queued))
        decision = queued.planner.plans["batch"].decision
        return decision.admitted, decision.reservations, decision.start_s.tolist(), decision.causes

    live.add_nodes("a", cores=8)
    worker = Worker("tests", niceness=0)
    try:
        assert (there := planned(worker.call)) == planned(operator.call)
    finally:
        worker.stop()
    assert len(there[0]) == 1
