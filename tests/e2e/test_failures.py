"""Trimtab may fail; scheduling may not."""

import os
import sys
from unittest import mock

import pytest
import urllib3
import yaml

from tests.support.e2e.cluster import STOCK
from tests.support.e2e.queues import Pool, remove_queues
from trimtab.sandbox.api import path_of
from trimtab.sandbox.binaries import find_binary
from trimtab.sandbox.helm import chart_folder, run_helm
from trimtab.sandbox.processes import ProcessGroup, answers, free_port, wait_for
from trimtab.sandbox.release import NAME, NAMESPACE

pytestmark = pytest.mark.e2e

DOWN = 'ALERTS{alertname="TrimtabExtenderDown", alertstate="firing"}'
FAILING = 'ALERTS{alertname="TrimtabDutyFailing", duty="queues", alertstate="firing"}'
FAULTY_PLANNER = """
from trimtab.scoring.queueing import snapshot as module

def decide(snapshot, policy, before, sound=module.decide):
    if policy.seniority_seconds == 13:
        raise RuntimeError("a fault that the test put in")
    return sound(snapshot, policy, before)

module.decide = decide
"""


@pytest.fixture
def query(cluster):
    """Ask a Prometheus that scrapes the operator as the ServiceMonitor would, and has the chart's rules."""
    values = {"monitoring": {"prometheusRule": {"enabled": True}}}
    options = ("--namespace", NAMESPACE, "--kube-version", "1.34.0")
    rendered = yaml.safe_load_all(run_helm("template", NAME, chart_folder(), *options, values=[values]))
    rules = next(each["spec"] for each in rendered if each and each["kind"] == "PrometheusRule")
    for rule in (rule for group in rules["groups"] for rule in group["rules"]):
        rule["for"] = "1s"
    target = cluster.replica.monitoring_url.removeprefix("http://")
    job = {"job_name": NAME, "static_configs": [{"targets": [target], "labels": {"namespace": NAMESPACE}}]}
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [job],
    }
    address = f"127.0.0.1:{free_port()}"

    def ask(expression):
        reply = urllib3.request("GET", f"http://{address}/api/v1/query", fields={"query": expression})
        return reply.json()["data"]["result"]

    with ProcessGroup() as group:
        (group.folder / "rules.yaml").write_text(yaml.safe_dump(rules))
        (group.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [find_binary("prometheus"), f"--web.listen-address={address}"]
        group.start("prometheus", command, ready=lambda: answers(f"http://{address}/-/ready"))
        yield ask


def test_a_total_outage_of_metrics_gives_stock_placement(cluster, pair):
    assert cluster.choice() == pair.cool
    cluster.nodes.silent.update(cluster.nodes.names)
    cluster.set_policy({"usage": {"maxAgeSeconds": 3}})
    wait_for(lambda: cluster.choice() == pair.hot, "the readings to expire")
    assert [cluster.choice() for _ in range(5)] == [cluster.choice(scheduler=STOCK)] * 5

    cluster.nodes.silent.clear()
    wait_for(lambda: cluster.choice() == pair.cool, "the readings to count again")


def test_with_the_extender_down_pods_and_its_replacement_bind_and_an_alert_fires(cluster, query, pair):
    wait_for(lambda: query(f"up == 1 unless on () {DOWN}"), "a healthy scrape with no alert")
    cluster.replica.operator.stop()

    assert cluster.place(20).total() == 20
    deployment = path_of("deployments", NAME, NAMESPACE)
    cluster.api.patch(deployment, {"spec": {"replicas": 1}})
    try:
        cluster.sandbox.wait_until_bound(1, NAMESPACE)
    finally:
        cluster.api.patch(deployment, {"spec": {"replicas": 0}})
        wait_for(lambda: not cluster.sandbox.placements(NAMESPACE), "the replacement to go")
    wait_for(lambda: query(DOWN), "the alert")


def test_a_planner_that_raises_fires_an_alert_and_other_queues_go_on(cluster, query, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULTY_PLANNER)
    operator = cluster.replica.operator
    try:
        operator.stop()
        with mock.patch.dict(operator._env, PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path])):
            operator.start()
        cluster.await_leading()
        healthy, broken = Pool(cluster), Pool(cluster, policy={"senioritySeconds": 13})
        for pool in (healthy, broken):
            pool.add_node(4)
        healthy.run("before")
        wait_for(lambda: query('trimtab_duty_failures_total{duty="queues"} == 0'), "a scrape with no failure")
        assert not query(FAILING)

        broken.submit("stuck")
        wait_for(lambda: query(FAILING), "the alert")
        healthy.run("after")
        assert broken.is_held("stuck")
        Pool(cluster).await_condition("Accepted", "True")
    finally:
        remove_queues(cluster)
        operator.stop()  # the fixture starts a sound one


def test_a_hung_extender_costs_each_pod_only_short_timeouts(cluster, pair):
    cluster.replica.operator.freeze()
    # At kube-scheduler's default timeout, these would take 50 s.
    assert cluster.place(5, timeout_s=10) == {pair.hot: 5}
    assert not answers(f"{cluster.replica.monitoring_url}/healthz")

    cluster.replica.operator.thaw()
    cluster.await_reading()
    assert cluster.choice() == pair.cool


def test_a_source_that_never_answers_does_not_hold_up_scoring(cluster):
    for _ in range(20):
        cluster.add_node("hot", cpu=0.95)
    cool = {cluster.add_node("cool", requested=0.15) for _ in range(20)}
    cluster.await_reading()
    cluster.sandbox.prometheus.process.freeze()

    # Only an answer within the timeout sends a pod to a cool node. A busy machine may lose a few.
    placed = cluster.place(100)
    assert sum(placed[node] for node in cool) >= 95
