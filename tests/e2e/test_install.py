"""What the release may do to a cluster, and what it leaves behind."""

import pytest

from tests.e2e.cluster import CAPACITY, PODS, STOCK
from trimtab.sandbox.api import path_of
from trimtab.sandbox.manifests import make_job, make_pod
from trimtab.sandbox.processes import wait_for
from trimtab.sandbox.release import NAME, NAMESPACE
from trimtab.sandbox.sandbox import Sandbox

pytestmark = pytest.mark.e2e


def test_s18_a_second_scheduler_with_its_own_lease_binds_only_pods_that_opt_in(cluster, pair):
    (foreign,) = cluster.create_pods(1, scheduler="another-scheduler")
    created = cluster.api.get(f"{PODS}/{foreign}")
    assert cluster.place(1) == {pair.cool: 1}
    assert cluster.place(1, scheduler=STOCK) == {pair.hot: 1}

    assert cluster.api.get(f"{PODS}/{foreign}") == created
    assert cluster.lease_holder("scheduler")
    assert not cluster.api.find(path_of("leases", "kube-scheduler", "kube-system"))


def test_the_service_account_has_what_it_needs_and_no_dangerous_rights(cluster):
    def may(verb, resource, subresource="", **where):
        attributes = {"verb": verb, "resource": resource, "subresource": subresource, **where}
        spec = {"user": f"system:serviceaccount:{NAMESPACE}:{NAME}", "resourceAttributes": attributes}
        review = cluster.api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    assert may("watch", "pods")
    assert not may("get", "secrets", namespace=NAMESPACE)
    assert not may("get", "nodes", "proxy")
    assert not may("create", "pods", "exec")
    assert not may("patch", "nodes")
    assert not may("patch", "schedulingpolicies", group="trimtab.dev")
    for process in (cluster.replica.operator, cluster.replica.scheduler):
        assert "forbidden" not in process.log.read_text().lower()


def test_s19_an_upgrade_keeps_the_certificate_and_an_uninstall_leaves_nothing_held():
    with Sandbox() as sandbox:
        api = sandbox.api
        sandbox.nodes.add("node", CAPACITY)
        sandbox.control_plane.create_namespace("shop")
        # The chart's default source, in a cluster that has no metrics server.
        release = sandbox.install({"usage": {"source": "metrics-api", "prometheus": {"url": ""}}})
        for index in range(100):
            sandbox.create_pod(make_pod(f"web-{index}", namespace="shop"))
        sandbox.wait_until_bound(100, "shop")
        wait_for(lambda: api.get(path_of("schedulingpolicies", "default")).get("status"), "a verdict")

        kinds = ("pods", "nodes", "schedulingpolicies", "workloadprofiles")
        objects = [each["metadata"] for kind in kinds for each in api.items(path_of(kind))]
        assert not [each["name"] for each in objects if "finalizers" in each]
        held = make_pod("held", namespace="shop", duration_s=60, nodeSelector={"pool": "none"})
        release.set_policy({"deferral": {"enabled": True}})
        trial = path_of("pods", namespace="shop") + "?dryRun=All"
        wait_for(lambda: "schedulingGates" in api.create(trial, held)["spec"], "the webhook to gate")
        sandbox.create_pod(held)
        jobs = path_of("jobs", namespace="shop")
        for index in range(5):
            api.create(jobs, make_job(f"queued-{index}", "none", make_pod("queued", namespace="shop")))
        states = [(job["spec"]["suspend"], job["metadata"].get("finalizers")) for job in api.items(jobs)]
        assert states == [(True, None)] * 5

        secret = path_of("secrets", f"{NAME}-tls", NAMESPACE)
        certificate = api.get(secret)["data"]
        release.upgrade({"webhook": {"timeoutSeconds": 3}})
        assert api.get(secret)["data"] == certificate
        assert "schedulingGates" in api.create(trial, held | {"metadata": {"name": "other"}})["spec"]

        release.uninstall()
        assert "schedulingGates" not in api.get(path_of("pods", "held", "shop"))["spec"]
        assert [job["spec"]["suspend"] for job in api.items(jobs)] == [False] * 5
        assert api.items(path_of("schedulingpolicies")) == []

        api.delete(path_of("pods", namespace="shop"))
        namespaces = [path_of("namespaces", name) for name in ("shop", NAMESPACE)]
        for path in namespaces:
            api.delete(path)
        wait_for(lambda: not any(map(api.find, namespaces)), "the namespaces to go", 60)
