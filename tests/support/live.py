"""The operator's cluster state with a clock that tests move, and builders for what it is fed."""

import itertools
from collections import Counter

import msgspec
import numpy as np

from trimtab.kube.objects import Node, Pod
from trimtab.operator.mirror.cluster import Cluster
from trimtab.remote.usage.arranging import by_rows
from trimtab.remote.usage.source import Sample
from trimtab.scoring.cluster.observation import Reading
from trimtab.scoring.policy import Policy

GIB = 2.0**30
NAN = float("nan")
START_S = 1_800_000_000.0  # on the hour
_numbers = itertools.count()


def pod_json(workload="web", cpu="100m", memory="100Mi", node="", batch=False, limits=None, **spec):
    name = f"{workload}-{next(_numbers)}"
    requests = {key: value for key, value in {"cpu": cpu, "memory": memory}.items() if value}
    return {
        "metadata": {
            "uid": name,
            "name": name,
            "namespace": "default",
            "annotations": {"trimtab.dev/workload": workload},
        },
        "spec": {
            "nodeName": node,
            "restartPolicy": "Never" if batch else "Always",
            "containers": [{"name": "main", "resources": {"requests": requests, "limits": limits or {}}}],
            **spec,
        },
    }


def make_pod(*args, **kwargs):
    return msgspec.convert(pod_json(*args, **kwargs), Pod)


def make_node(name, cores=16, memory="64Gi", annotations=None, labels=None, resources=None, **spec):
    size = {"cpu": str(cores), "memory": memory, "pods": "110"} | (resources or {})
    metadata = {"uid": name, "name": name, "annotations": annotations, "labels": labels or {}}
    status = {"allocatable": size, "capacity": size}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": status}, Node)


def usage(cores=0.0, memory=0.1 * GIB, disk=0.0, network=0.0):
    return np.array([cores, memory, disk, network])


class Live:
    def __init__(self):
        self.now_s = START_S
        self.cluster = Cluster(clock=lambda: self.now_s)

    def follow(self, **spec):
        self.cluster.follow(Policy.parse(spec, "test"))

    def add_nodes(self, *names, **size):
        for name in names:
            self.cluster.nodes.changed(make_node(name, **size))

    def run(self, pod, node):
        bound = msgspec.structs.replace(pod, spec=msgspec.structs.replace(pod.spec, node_name=node))
        self.cluster.pods.changed(bound)
        return bound

    def end(self, pod):
        self.cluster.pods.deleted(pod.metadata.uid)

    def scrape(self, nodes, pods=(), after_s=60, age_s=0, stall=0.0, learn=True):
        """`nodes` maps names to usage, and `pods` is pairs of a pod and its usage."""
        self.now_s += after_s
        node_usage = np.array(list(nodes.values())).reshape(-1, 4)
        sample = Sample(
            self.now_s - age_s,
            list(nodes),
            node_usage,
            np.full_like(node_usage, stall),
            np.zeros(len(nodes)),
            [("default", pod.metadata.name) for pod, _ in pods],
            np.array([used for _, used in pods]).reshape(-1, 4),
        )
        self.cluster.observe(self.reading_of(sample), self.now_s, learn)

    def reading_of(self, sample):
        return Reading(
            float(sample.time_s), *by_rows(sample, self.cluster.nodes.rows, self.cluster.pods.by_key)
        )

    def teach(self, workload, used, pods=5, **spec):
        """Run a few pods on a node of their own, long enough for a full profile."""
        self.add_nodes("school", cores=1000, memory="1Pi")
        running = [self.run(make_pod(workload, **spec), "school") for _ in range(pods)]
        self.scrape({"school": used * pods}, [(pod, used) for pod in running])
        for pod in running:
            self.end(pod)
        self.cluster.nodes.deleted("school")

    def matches(self, pod, nodes=None):
        names = list(nodes or self.cluster.nodes.rows)
        return dict(zip(*self.cluster.rank(pod, names, self.now_s), strict=True))

    def ranks(self, pod, nodes=None):
        return {name: match["rank"] for name, match in self.matches(pod, nodes).items()}

    def place(self, pod):
        ranks = self.ranks(pod)
        return max(ranks, key=ranks.get)

    def burst(self, count, *args, **kwargs):
        return Counter(self.place(make_pod(*args, **kwargs)) for _ in range(count))

    def node(self, name):
        return self.cluster.tables.state.nodes[self.cluster.nodes.rows[name]]

    def profile(self, workload):
        tables = self.cluster.tables
        return tables.state.workloads[tables.workloads.by_key["default", workload]]

    def expected(self, pod):
        """[axis, hour] what the pod is expected to use."""
        self.add_nodes("probe")
        self.run(pod, "probe")
        mean = self.cluster.tables.state.node_vectors[self.cluster.nodes.rows["probe"]]["mean"].copy()
        self.end(pod)
        self.cluster.nodes.deleted("probe")
        return mean
