"""The live planner without an API server, and builders for what it is fed."""

import itertools

import msgspec

from tests.operator.recording import RecordingWriter
from trimtab.operator.api.events import Events
from trimtab.operator.metrics import Metrics
from trimtab.operator.queues import marks
from trimtab.operator.queues.planner import Planner
from trimtab.sandbox import manifests
from trimtab.simcore.kube.objects import Job

_versions = itertools.count(1)


def job_json(name, cores=1, pods=1, limit_s=None, namespace="default", job=None, **pod_options):
    requests = {"cpu": str(cores), "memory": f"{cores}Gi"}
    pod = manifests.make_pod(name, namespace=namespace, requests=requests, **pod_options)
    spec = {"suspend": True, "activeDeadlineSeconds": limit_s} | (job or {})
    manifest = manifests.make_job(name, "batch", pod, pods, **spec)
    manifest["metadata"]["uid"] = name
    return manifest


class Queued:
    def __init__(self, cluster, **spec):
        self.cluster, self.writer = cluster, RecordingWriter()
        self.planner = Planner(cluster, self.writer, Events(self.writer), Metrics(), "trimtab", "default")
        self.jobs = self.planner.jobs
        self.planner.pools.changed({"metadata": {"name": "batch", "uid": "q", "generation": 1}, "spec": spec})

    def see(self, manifest):
        """Show the planner a new version of a Job."""
        manifest["metadata"]["resourceVersion"] = str(next(_versions))
        self.jobs.changed(msgspec.convert(manifest, Job))
        return manifest

    def see_pod(self, pod):
        for mirror in (self.cluster.pods, self.jobs.holds, self.jobs.crews):
            mirror.changed(pod)

    def admitted(self):
        """The names of the Jobs that an admission was written for."""
        patches = self.writer.writes
        return [
            path.split("/")[-1]
            for _, path, body in patches
            if body["metadata"]["annotations"].get(marks.ADMISSION)
        ]
