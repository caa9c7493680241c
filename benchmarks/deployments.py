"""Roll out Deployments of 3 to 20 replicas through the real stock scheduler, and through Trimtab's.

Both start from an empty cluster and are judged on the week that follows, which neither has seen.
"""

import argparse
import time

import numpy as np

from benchmarks.placement import WARMUP_S
from tests.support.e2e.deployments import delete_deployments, scale, spread_over
from trimtab.kube.topology import HOST_LABEL, ZONE_LABEL
from trimtab.sandbox.api import path_of
from trimtab.sandbox.demo import SCRAPE_INTERVAL_S, judge, plan_experiment
from trimtab.sandbox.playback import NAMESPACE, Playback
from trimtab.sandbox.processes import wait_for
from trimtab.sandbox.sandbox import Sandbox
from trimtab.scoring.resources import AXIS_COUNT
from trimtab.simcore.api import load_policy, measure, open_trace, simulate

SCHEDULERS = ("trimtab", "default-scheduler")  # Trimtab first, so that the other run is not in its history
POLICIES = ("stock", "default")
IDLE = np.zeros(AXIS_COUNT)
FIGURES = (
    "Overloaded node-time",
    "Replicas that share a node with another",
    "A Deployment's share on its fullest node",
    "A Deployment's share in its fullest zone",
    "Deployments in every zone",
)


def roll_out(sandbox, playback, experiment, scheduler, spec):
    """Return the node of each of the experiment's pods."""
    pods, rows = experiment.trace.pods, experiment.pods
    workloads = pods.workload.codes[rows]
    nodes = np.zeros(len(rows), int)
    for workload in dict.fromkeys(workloads):
        replicas, name = workloads == workload, pods.workload.values[workload]
        template = playback.pod(rows[replicas][0], scheduler)
        template["spec"] |= spec(name)
        placed = scale(sandbox, name, int(replicas.sum()), template)
        nodes[replicas] = [playback.node_names.index(node) for node in placed.elements()]
    delete_deployments(sandbox)
    sandbox.api.delete(path_of("pods", namespace=NAMESPACE), gracePeriodSeconds=0)
    wait_for(lambda: not sandbox.placements(NAMESPACE), "the cluster to empty", 120)
    time.sleep(5 * SCRAPE_INTERVAL_S)  # until no rate includes the pods
    return nodes


def figures_of(experiment, nodes):
    trace = experiment.trace
    workloads = trace.pods.workload.codes[experiment.pods]
    names, zones = np.unique([labels[ZONE_LABEL] for labels in trace.nodes.labels], return_inverse=True)
    each = [nodes[workloads == workload] for workload in np.unique(workloads)]
    return (
        judge(experiment, nodes).overloaded.mean(),
        sum((np.bincount(hosts)[hosts] > 1).sum() for hosts in each) / len(nodes),
        np.mean([np.bincount(hosts).max() / len(hosts) for hosts in each]),
        np.mean([np.bincount(zones[hosts]).max() / len(hosts) for hosts in each]),
        np.mean([len(set(zones[hosts])) == len(names) for hosts in each]),
    )


def declared_spread(name):
    return {"topologySpreadConstraints": [spread_over(key, name) for key in (HOST_LABEL, ZONE_LABEL)]}


def run(origin):
    """Return the figures by scheduler and kind of spread."""
    trace = open_trace(origin)
    experiment = plan_experiment(trace, origin)
    last_s = np.array([experiment.present_s - 1])
    demand = {name: trace.usage.at(code, last_s)[0] for code, name in enumerate(trace.pods.workload.values)}
    with Sandbox(SCRAPE_INTERVAL_S) as sandbox:
        playback = Playback(sandbox, trace, experiment.present_s, frozen=True)
        # The chart's hooks also run as pods.
        sandbox.nodes.usage = lambda pod, _: demand.get(pod["metadata"].get("labels", {}).get("app"), IDLE)
        playback.write_past(experiment.start_s)
        (replica,) = sandbox.install().replicas
        wait_for(lambda: replica.metric("trimtab_history_loaded"), "Trimtab to learn from the history", 300)
        wait_for(lambda: replica.metric("trimtab_measured_nodes", axis="cpu") == len(trace.nodes), "readings")
        return {
            (spread, scheduler): figures_of(
                experiment, roll_out(sandbox, playback, experiment, scheduler, spec)
            )
            for scheduler in SCHEDULERS
            for spread, spec in (("default", lambda _: {}), ("declared", declared_spread))
        }


def simulate_sizes():
    """The closer a Deployment comes to covering every node, the less any scheduler has to choose."""
    print("Simulated, over five clusters: nodes | stock | default | ratio")
    for nodes in (12, 24, 48):
        traces = [open_trace(f"generated:deployments,seed={seed},nodes={nodes}") for seed in range(5)]
        runs = [
            [simulate(each, load_policy(name), warmup_s=WARMUP_S) for each in traces] for name in POLICIES
        ]
        stock, trimtab = np.mean(
            [[measure(run)["overloaded_node_time"] for run in row] for row in runs], axis=1
        )
        print(f"{nodes} | {stock:.2%} | {trimtab:.2%} | {trimtab / stock:.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many clusters to generate")
    parser.add_argument("--nodes", type=int, default=48)
    options = parser.parse_args()
    simulate_sizes()
    runs = []
    for seed in range(options.seeds):
        runs.append(run(f"generated:deployments,seed={seed},nodes={options.nodes}"))
        overloads = (f"{' '.join(key)} {figures[0]:.2%}" for key, figures in sorted(runs[-1].items()))
        print(f"Cluster {seed}: {', '.join(overloads)}", flush=True)
    print(" | ".join(["Spread", "Scheduler", *FIGURES, "Overload over stock's"]))
    means = {key: np.mean([each[key] for each in runs], axis=0) for key in sorted(runs[0])}
    for (spread, scheduler), figures in means.items():
        ratio = figures[0] / means[spread, "default-scheduler"][0]
        print(" | ".join([spread, scheduler, *(f"{figure:.2%}" for figure in figures), f"{ratio:.2f}"]))


if __name__ == "__main__":
    main()
