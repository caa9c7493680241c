"""Pods bound per second by the real kube-scheduler: alone, with a do-nothing extender, and with Trimtab.

Each trial drains the same backlog onto the same empty nodes, with the chart's scheduler configuration and
the client limit lifted. Nodes and Prometheus run throughout. The operator runs only in its own trials, so
that it takes no processor time from the baselines.
"""

import argparse
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
from aiohttp import web

from benchmarks.scale.figures import family_cpu_s
from trimtab.remote.usage.source import HistoryPiece
from trimtab.sandbox.api import path_of
from trimtab.sandbox.manifests import make_pod
from trimtab.sandbox.monitoring.history import write_history
from trimtab.sandbox.processes import LOOPBACK, answers, free_port, wait_for
from trimtab.sandbox.sandbox import Sandbox
from trimtab.scoring.resources import AXIS_COUNT

TARGET_RATIO = 0.55
CAPACITY = np.array([16, 64 * 2**30, 250e6, 1250e6])
WORKLOADS = [f"service{index}" for index in range(20)]
SCRAPE_INTERVAL_S = 15
WARM_UP_SHARE = 0.1
PODS = path_of("pods", namespace="default")


class Offer(msgspec.Struct, rename="pascal"):
    node_names: list[str]


def serve_nothing(port):
    """The least that an extender can do: give each node the same score."""

    async def score_alike(request):
        offer = msgspec.json.decode(await request.read(), type=Offer)
        scores = [{"Host": name, "Score": 0} for name in offer.node_names]
        return web.Response(body=msgspec.json.encode(scores), content_type="application/json")

    async def healthy(_):
        return web.Response()

    app = web.Application()
    app.add_routes([web.post("/short/prioritize", score_alike), web.get("/", healthy)])
    web.run_app(app, host=LOOPBACK, port=port, access_log=None)


def populate(sandbox, node_count):
    """Add unevenly loaded nodes, and a week of daily cycles for each workload. Returns their mean usage."""
    random = np.random.default_rng(0)
    for index in range(node_count):
        name = f"node-{index:04}"
        sandbox.nodes.add(name, CAPACITY)
        sandbox.nodes.background[name] = CAPACITY * random.uniform(0.05, 0.6, 4)
    times_s = time.time() - np.arange(7 * 86400, 0, -300.0)
    means = CAPACITY * random.uniform(0.005, 0.05, (len(WORKLOADS), 4))
    cycles = 1 + 0.8 * np.sin(2 * np.pi * (times_s[:, None] / 86400 + random.random(len(WORKLOADS))))
    keys = [("default", f"{workload}-0") for workload in WORKLOADS]
    write_history(sandbox.prometheus.url, HistoryPiece(times_s, keys, cycles[:, :, None] * means))
    return dict(zip(WORKLOADS, means, strict=True))


def binding_times_s(api, since_version, count):
    bound, deadline_s = {}, time.monotonic() + 600
    while time.monotonic() < deadline_s:  # the server ends a watch that falls behind
        for event in api.watch(PODS, since_version):
            since_version = event["object"]["metadata"]["resourceVersion"]
            if "nodeName" in event["object"].get("spec", {}):
                bound.setdefault(event["object"]["metadata"]["name"], time.perf_counter())
                if len(bound) == count:
                    return list(bound.values())
    raise SystemExit(f"only {len(bound)} of {count} pods were bound")


def drain(sandbox, release, extender_url, pod_count, trial):
    """Queue a backlog, start a scheduler, and return its pods per second once it has warmed up."""
    config = release.config("scheduler") | {"leaderElection": {"leaderElect": False}}
    config["extenders"] = (
        [config["extenders"][0] | {"urlPrefix": f"{extender_url}/short"}] if extender_url else []
    )
    requests = {"cpu": "100m", "memory": "128Mi"}
    pods = [
        make_pod(f"{trial}-{index}", workload=WORKLOADS[index % len(WORKLOADS)], requests=requests)
        for index in range(pod_count)
    ]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(sandbox.create_pod, pods))
        version = sandbox.api.get(f"{PODS}?limit=1")["metadata"]["resourceVersion"]
        scheduler = threads.submit(sandbox.control_plane.start_scheduler, trial, config, release.kubeconfig)
        times_s = binding_times_s(sandbox.api, version, pod_count)[round(WARM_UP_SHARE * pod_count) :]
    scheduler.result().kill()
    sandbox.api.delete(PODS, gracePeriodSeconds=0)
    wait_for(lambda: not sandbox.nodes.running_pods(), "the nodes to empty")
    return (len(times_s) - 1) / (times_s[-1] - times_s[0])


def drain_with_trimtab(sandbox, release, pod_count, trial):
    (replica,) = release.replicas
    replica.operator.start()
    await_readings(sandbox, replica)
    cpu_before_s = family_cpu_s(replica.operator.pid)
    rate = drain(sandbox, release, replica.extender_url, pod_count, trial)
    # A blind or broken extender would be fast too.
    steered = replica.metric("trimtab_decisions_total", outcome="ranked")
    if steered < pod_count:
        raise SystemExit(f"Trimtab ranked nodes for only {steered:g} of {pod_count} pods")
    answering_ms = 1000 * replica.metric("trimtab_extender_request_duration_seconds_sum") / pod_count
    cpu_ms = 1000 * (family_cpu_s(replica.operator.pid) - cpu_before_s) / pod_count
    print(f"operator, per pod: {answering_ms:.2f} ms answering, {cpu_ms:.2f} ms of CPU", file=sys.stderr)
    replica.operator.stop()
    return rate


def await_readings(sandbox, replica):
    def covered():
        return replica.metric("trimtab_measured_nodes", axis="cpu") == len(sandbox.nodes.names)

    wait_for(covered, "a reading of every node", 120)
    wait_for(lambda: replica.metric("trimtab_history_loaded"), "the history to be read", 120)


def measure(node_count, pod_count, repeats):
    with Sandbox(SCRAPE_INTERVAL_S, progress=lambda step: print(step, file=sys.stderr)) as sandbox:
        sandbox.control_plane.default_scheduler.kill()
        means = populate(sandbox, node_count)
        sandbox.nodes.usage = lambda pod, _: means.get(  # the chart's hooks also run as pods
            pod["metadata"].get("annotations", {}).get("trimtab.dev/workload"), np.zeros(AXIS_COUNT)
        )
        release = sandbox.install()
        profiles = path_of("workloadprofiles")
        wait_for(lambda: len(sandbox.api.items(profiles)) == len(WORKLOADS), "learned profiles", 180)
        await_readings(sandbox, release.replicas[0])
        release.replicas[0].stop()

        port = free_port()
        idle_url = f"http://{LOOPBACK}:{port}"
        command = [sys.executable, "-m", "benchmarks.throughput", "--serve-nothing", str(port)]
        environment = {"PYTHONPATH": str(Path(__file__).parents[1])}
        sandbox.processes.start("do-nothing", command, env=environment, ready=lambda: answers(idle_url))
        contenders = {
            "stock": lambda trial: drain(sandbox, release, None, pod_count, trial),
            "do-nothing": lambda trial: drain(sandbox, release, idle_url, pod_count, trial),
            "trimtab": lambda trial: drain_with_trimtab(sandbox, release, pod_count, trial),
        }
        rates = {name: [] for name in contenders}
        for repeat in range(repeats):
            for name in np.roll(list(contenders), repeat):  # each takes its turn at going first
                rates[name].append(contenders[name](f"{name}-{repeat}"))
                print(f"repeat {repeat + 1}: {name} {rates[name][-1]:.0f} pods/s", file=sys.stderr)
        return rates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--serve-nothing", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve_nothing:
        return serve_nothing(options.serve_nothing)
    if options.nodes < 2 or options.repeats < 1 or not 10 <= options.pods <= 100 * options.nodes:
        parser.error("give at least 2 nodes, 1 repeat and 10 pods, and at most 100 pods for each node")

    rates = measure(options.nodes, options.pods, options.repeats)
    print(f"{options.pods} pods onto {options.nodes} nodes; pods/s, median (range) of {options.repeats}")
    for name, each in rates.items():
        print(f"{name:<12}{statistics.median(each):5.0f} ({min(each):.0f} to {max(each):.0f})")
    ratio = statistics.median(rates["trimtab"]) / statistics.median(rates["stock"])
    print(f"trimtab / stock: {ratio:.2f} (target {TARGET_RATIO})")
    return int(ratio < TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
