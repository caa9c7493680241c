"""The real kube-scheduler and the simulator get the same cluster and the same pods, one at a time."""

import time

import numpy as np
import pytest

from tests.e2e.cluster import STOCK
from tests.stepping import last_scores
from tests.traces import GIB, make_trace, pod
from trimtab.sandbox.api import path_of
from trimtab.simcore.policies import load_policy

pytestmark = pytest.mark.e2e

NODES = [
    (16, 64 * GIB, 250e6, 1e9),
    (8, 64 * GIB, 500e6, 1e9),
    (32, 32 * GIB, 1e8, 1e9),
    (16, 48 * GIB, 2e8, 2e8),
]
# Requests, then real usage.
WORKLOADS = {
    "solver": ((0.3, 0.5 * GIB), (1.5, 0.4 * GIB, 1e6, 1e6)),
    "copier": ((0.5, 0.25 * GIB), (0.2, 0.2 * GIB, 1.5e7, 4e6)),
    "hoarder": ((1.5, 3 * GIB), (0.1, 1.5 * GIB, 1e5, 1e7)),
}


@pytest.mark.parametrize(("policy", "scheduler"), [("stock", STOCK), ("default", "trimtab")])
def test_every_real_choice_is_one_of_the_simulators_best(cluster, policy, scheduler):
    random = np.random.default_rng(7)
    names = [f"{policy}-twin{number}" for number in range(len(NODES))]
    usage = {f"{policy}-{workload}": used for workload, (_, used) in WORKLOADS.items()}
    for name, capacity in zip(names, NODES, strict=True):
        cluster.nodes.add(name, capacity)
    cluster.nodes.usage = lambda made, _: np.array(
        usage[made["metadata"]["annotations"]["trimtab.dev/workload"]]
    )
    simulated = []

    def run_for_real(workload, **spec):
        cores, memory = WORKLOADS[workload][0]
        requests = {"cpu": str(cores), "memory": str(int(memory))}
        (node,) = cluster.place(
            1, workload=f"{policy}-{workload}", requests=requests, scheduler=scheduler, **spec
        )
        return names.index(node), pod(
            f"{policy}-{workload}", duration=1e6, cpu=cores, memory=memory, batch=False
        )

    for workload in [*WORKLOADS] * 5:
        node, row = run_for_real(workload, nodeName=str(random.choice(names)))
        simulated.append(row | {"selector": {"is": str(node)}})
    if policy == "default":
        relearn_from_whole_windows(cluster, usage)

    labels = [{"is": str(number)} for number in range(len(NODES))]
    chosen = []
    for step, workload in enumerate(random.choice(list(WORKLOADS), 20)):
        node, row = run_for_real(workload)
        row["submit"] = 1000 + step / 10
        scores = last_scores(make_trace(NODES, [*simulated, row], usage, labels), load_policy(policy))
        assert scores[node] == max(scores.values()), (step, workload, node, scores)
        simulated.append(row | {"selector": {"is": str(node)}})
        chosen.append(node)
    assert len(set(chosen)) > 2


def relearn_from_whole_windows(cluster, workloads):
    """A rate understates a pod that is younger than its window, and the simulator has no such windows."""
    cluster.replica.operator.stop()
    for workload in workloads:
        if cluster.api.find(path := path_of("workloadprofiles", workload, "default")):
            cluster.api.delete(path)
    time.sleep(3)
    cluster.replica.operator.start()
    cluster.await_reading()
    cluster.set_policy(
        {"usage": {"intervalSeconds": 3600}}
    )  # as in the simulator, no reading splits the burst
