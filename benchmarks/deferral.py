"""What a backlog of deferred pods costs the real kube-scheduler, the operator and a new service pod.

Each figure is measured with no backlog and then with one, in the same run. Last, the nodes' load is
taken away, and the backlog drains.
"""

import argparse
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.throughput import CAPACITY, PODS, await_readings
from trimtab.sandbox.manifests import make_pod
from trimtab.sandbox.processes import wait_for
from trimtab.sandbox.sandbox import Sandbox

SCRAPE_INTERVAL_S = 5
WINDOW_S = 10
SERVICE_PODS = 20
WORKLOADS = 50
TARGET_BINDING_S, TARGET_CORES = 1.0, 0.05
REQUESTS = {"cpu": "200m", "memory": "256Mi"}


def binding_s(sandbox, name):
    """From before the pod is created until a watch shows it bound."""
    started_s = time.perf_counter()
    version = sandbox.create_pod(make_pod(name, requests=REQUESTS))["metadata"]["resourceVersion"]
    for event in sandbox.api.watch(PODS, version):
        if event["object"]["metadata"].get("name") == name and "nodeName" in event["object"]["spec"]:
            return time.perf_counter() - started_s
    raise SystemExit(f"{name} was not bound")


def measure(sandbox, replica, label):
    def counters():
        calls = replica.metric("trimtab_extender_request_duration_seconds_count")
        return np.array([replica.scheduler.cpu_s(), replica.operator.cpu_s(), calls])

    before = counters()
    time.sleep(WINDOW_S)
    scheduler_cores, operator_cores, calls_per_s = (counters() - before) / WINDOW_S
    times_s = [binding_s(sandbox, f"{label}-service-{index}") for index in range(SERVICE_PODS)]
    print(
        f"{replica.metric('trimtab_pods_deferred'):5.0f} deferred: scheduler {scheduler_cores:.3f} cores, "
        f"operator {operator_cores:.3f} cores, {calls_per_s:.0f} extender calls/s; a service pod binds in "
        f"{1000 * statistics.median(times_s):.0f} ms (longest {1000 * max(times_s):.0f})"
    )
    return scheduler_cores < TARGET_CORES and max(times_s) < TARGET_BINDING_S


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--pods", type=int, default=1500)
    options = parser.parse_args()
    if not 1 <= options.pods <= 30 * options.nodes:
        parser.error("give at least 1 pod, and at most 30 for each node")

    with Sandbox(SCRAPE_INTERVAL_S, progress=lambda step: print(step, file=sys.stderr)) as sandbox:
        for index in range(options.nodes):
            sandbox.nodes.add(f"node-{index}", CAPACITY)
            sandbox.nodes.background[f"node-{index}"] = CAPACITY * [1, 0.3, 0.1, 0.1]
        (replica,) = sandbox.install({"policy": {"deferral": {"enabled": True, "loadLimit": 1}}}).replicas
        await_readings(sandbox, replica)
        binding_s(sandbox, "warm-up")
        measure(sandbox, replica, "before")

        jobs = [
            make_pod(f"job-{index}", workload=f"kind{index % WORKLOADS}", requests=REQUESTS, duration_s=3600)
            for index in range(options.pods)
        ]
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(sandbox.create_pod, jobs))
        wait_for(lambda: replica.metric("trimtab_pods_deferred") == options.pods, "every pod to be deferred")
        passed = measure(sandbox, replica, "after")

        sandbox.nodes.background.clear()
        wait_for(lambda: replica.metric("trimtab_releases_total"), "the first release", 60)
        started_s = time.perf_counter()
        while replica.metric("trimtab_bindings_total", outcome="released") < options.pods:
            if time.perf_counter() > started_s + 10 + options.pods / 10:
                raise SystemExit("the backlog did not drain")
            time.sleep(0.5)
        planned = replica.metric("trimtab_bindings_total", outcome="released", agreed="true")
        rate = options.pods / (time.perf_counter() - started_s)
        print(f"drained at {rate:.0f} pods/s; {planned:.0f} of {options.pods} went to their planned nodes")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
