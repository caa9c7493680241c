"""One real cluster's cAdvisor and kube-state-metrics output, scraped by each monitoring stack's rules."""

import lzma
import time
from collections import Counter
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.live import make_pod, usage
from tests.support.stores import VictoriaMetrics, options_of
from trimtab.kube.objects import Node, Pod
from trimtab.remote.usage.client import PrometheusClient
from trimtab.remote.usage.config import PrometheusConfig
from trimtab.remote.usage.prometheus import PrometheusSource
from trimtab.sandbox.monitoring import stacks
from trimtab.sandbox.monitoring.cadvisor import CadvisorExporter
from trimtab.sandbox.monitoring.exposition import format_labels
from trimtab.sandbox.monitoring.prometheus import Prometheus
from trimtab.sandbox.processes import ProcessGroup, wait_for
from trimtab.scoring.resources import CPU, MEMORY, NETWORK, parse_quantity
from trimtab.simcore.traces.folder import read_folder

pytestmark = pytest.mark.e2e

NODE = "datagen-1-34"
KUBELET = {"job": "kubelet", "node": NODE, "instance": "192.168.58.2:10250"}
AGE_S = 100  # there is one scrape, so each counter is taken to have grown evenly for this long, and goes on


@pytest.fixture(scope="module")
def minikube(shared):
    def read(name):
        return lzma.decompress((shared / f"data/kubernetes/minikube-1.34/{name}.xz").read_bytes()).decode()

    families = text_string_to_metric_families(read("cadvisor.txt"))
    return SimpleNamespace(
        cadvisor=[sample for family in families for sample in family.samples],
        state=read("kube-state-metrics.txt").splitlines(),
        **{kind: yaml.safe_load(read(f"{kind}.yaml"))["items"] for kind in ("pods", "nodes")},
    )


@pytest.fixture(scope="module", params=["unfiltered", "kube-prometheus-stack", "victoria-metrics"])
def store(request, minikube):
    series = [(f"{s.name}{{{format_labels(s.labels | KUBELET)}}}", s) for s in minikube.cadvisor]
    began_s = time.time()

    def lines():
        now_s = time.time()
        growth = 1 + (now_s - began_s) / AGE_S
        for text, sample in series:
            value = sample.value * (growth if sample.name.endswith("_total") else 1)
            yield f"{text} {value} {now_s * 1000:.0f}"
        yield from minikube.state

    with ProcessGroup() as processes, CadvisorExporter(tuple) as exporter:
        exporter.other_lines = lines
        if request.param == "victoria-metrics":
            config = VictoriaMetrics(processes, exporter.address).config
        else:
            stack = stacks.UNFILTERED if request.param == "unfiltered" else stacks.KUBE_PROMETHEUS_STACK
            config = PrometheusConfig(url=Prometheus(processes, exporter.address, stack=stack).url)
        enough = "min(count_over_time(kube_pod_info[1m])) > 6"
        wait_for(lambda: time.sleep(0.5) or PrometheusClient(config).number(enough), "some scrapes", 90)
        yield SimpleNamespace(config=config, has_root=request.param == "unfiltered")


def test_doctor_passes_and_says_where_usage_comes_from(store, trimtab, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    answer = trimtab("doctor", *options_of(store.config))
    assert answer.status == 0, answer.out
    origin = "cadvisor" if store.has_root else "sum-of-pods"
    assert answer.out.count(f"1 of 1 nodes (1 from {origin})") == 4
    for loss in ("Load outside pods (cpu, memory, disk, network) is", "Pressure stall is", "OOM kills are"):
        assert (f"{loss} not seen on 1 node." in answer.out) != store.has_root


def test_the_recording_has_the_clusters_pods_and_requests(store, minikube, trimtab, tmp_path):
    answer = trimtab("record", "--since", "1m", "--step", "3s", *options_of(store.config))
    assert answer.status == 0, answer.err

    expected = {}
    for pod in minikube.pods:
        if pod["status"]["phase"] in ("Running", "Pending"):  # the others ended long before the window
            stated = [each["resources"].get("requests", {}) for each in pod["spec"]["containers"]]
            requests = [
                sum(parse_quantity(each.get(key, "0")) for each in stated) for key in ("cpu", "memory")
            ]
            expected["{namespace}/{name}".format(**pod["metadata"])] = pytest.approx(requests)
    trace = read_folder(tmp_path / "trace")
    assert dict(zip(trace.pods.names, trace.pods.requests[:, :2].tolist(), strict=True)) == expected
    assert trace.nodes.names == [NODE]
    spread = {
        name for name, number in zip(trace.pods.names, trace.pods.spread_numbers, strict=True) if number
    }
    owners = {
        "{namespace}/{name}".format(**pod["metadata"]): pod["metadata"]
        .get("ownerReferences", [{}])[0]
        .get("kind")
        for pod in minikube.pods
    }
    assert spread == {name for name in expected if owners[name] in ("ReplicaSet", "StatefulSet")} != set()
    etcd = trace.pods.series[trace.pods.names.index(f"kube-system/etcd-{NODE}")]
    assert trace.usage.at(etcd, np.ones(1))[0, [MEMORY, NETWORK]].tolist() == [38391808, 0]


def test_the_node_is_measured_and_ranked(store, minikube, request):
    aliases = {NODE: NODE, "192.168.58.2": NODE}
    sample = PrometheusSource(store.config).sample(aliases)

    on_host = {pod["metadata"]["name"] for pod in minikube.pods if pod["spec"].get("hostNetwork")}
    totals = Counter()
    for each in minikube.cadvisor:
        labels = each.labels
        if store.has_root:
            totals[each.name] += each.value * (labels.get("id") == "/")
        elif labels.get("container") or "interface" in labels and labels["pod"] not in {"", *on_host}:
            totals[each.name] += each.value
    traffic = (
        totals["container_network_receive_bytes_total"] + totals["container_network_transmit_bytes_total"]
    )
    assert not sample.failures
    assert sample.node_usage[0, MEMORY] == totals["container_memory_working_set_bytes"]
    rates = [totals["container_cpu_usage_seconds_total"] / AGE_S, traffic / AGE_S]
    assert sample.node_usage[0, [CPU, NETWORK]] == pytest.approx(rates, rel=0.2)
    unknown = {
        name
        for (_, name), row in zip(sample.pod_keys, sample.pod_usage, strict=True)
        if np.isnan(row[NETWORK])
    }
    assert unknown == on_host

    live = request.getfixturevalue("live")  # only now, since it stops the clock
    live.now_s = sample.time_s
    live.cluster.nodes.changed(msgspec.convert(minikube.nodes[0], Node))
    for pod in minikube.pods:
        live.cluster.pods.changed(msgspec.convert(pod, Pod))
    live.add_nodes("busy", cores=10)
    live.scrape({"busy": usage(9.4)}, after_s=0)
    live.cluster.observe(live.reading_of(sample), live.now_s, learn=True)
    assert live.node(NODE).has_reading.all()
    assert live.place(make_pod(cpu="1")) == NODE
