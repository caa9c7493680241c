"""Builders of the Nodes, Pods and Jobs that a sandbox plays."""

from collections.abc import Mapping, Sequence

from trimtab.sandbox.api import Manifest

# What a simulated node reads from a pod, in place of running it.
USAGE = "sandbox.trimtab.dev/usage"  # quantities by axis, such as "cpu=500m,memory=1Gi"
DURATION = "sandbox.trimtab.dev/duration-seconds"  # without it, the pod runs until it is deleted
EXIT_CODE = "sandbox.trimtab.dev/exit-code"
TERMINATION = "sandbox.trimtab.dev/termination-seconds"  # from deletion until the pod has gone


def make_node(
    name: str,
    capacity: Sequence[float],
    *,
    labels: Mapping[str, str] | None = None,
    resources: Mapping[str, str] | None = None,
) -> Manifest:
    """Describe a ready node. `capacity` has the four axes, and `resources` adds others such as GPUs."""
    cores, memory_bytes, disk_bytes_per_s, network_bytes_per_s = capacity
    offered = {"cpu": f"{round(cores * 1000)}m", "memory": str(round(memory_bytes)), "pods": "110"}
    offered.update(resources or {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, **(labels or {})},
            "annotations": {
                "trimtab.dev/disk-capacity": str(round(disk_bytes_per_s)),
                "trimtab.dev/network-capacity": str(round(network_bytes_per_s)),
            },
        },
        "status": {
            "capacity": offered,
            "allocatable": offered,
            "addresses": [{"type": "Hostname", "address": name}],
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def make_pod(
    name: str,
    *,
    namespace: str = "default",
    scheduler: str = "trimtab",
    requests: Mapping[str, str] | None = None,
    workload: str | None = None,
    usage: str | None = None,
    duration_s: float | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **spec: object,
) -> Manifest:
    """Describe a pod of one container. Further keywords, such as `nodeName`, go into its spec."""
    optional = {"trimtab.dev/workload": workload, USAGE: usage, DURATION: duration_s}
    stated = {key: str(value) for key, value in optional.items() if value is not None}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": dict(labels or {}),
            "annotations": stated | dict(annotations or {}),
        },
        "spec": {
            "schedulerName": scheduler,
            "restartPolicy": "Always" if duration_s is None else "Never",
            "containers": [{"name": "main", "image": "simulated", "resources": {"requests": requests or {}}}],
            **spec,
        },
    }


def make_job(name: str, queue: str, pod: Manifest, pods: int = 1, **spec: object) -> Manifest:
    """Describe a queued Job of `pods` copies of `pod`, all at once. Further keywords go into its spec."""
    template = {
        "metadata": {key: pod["metadata"][key] for key in ("labels", "annotations")},
        "spec": pod["spec"] | {"restartPolicy": "Never"},
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "namespace": pod["metadata"]["namespace"],
            "labels": {"trimtab.dev/queue": queue},
        },
        "spec": {"parallelism": pods, "completions": pods, "template": template, **spec},
    }
