"""Gates new batch pods while the Policy defers. A gate cannot be added to a pod that already exists."""

import msgspec

from trimtab.operator.admission.server import JsonPatch
from trimtab.operator.cluster.tables import Tables
from trimtab.operator.deferral.gates import GATE, is_gated
from trimtab.operator.queues.marks import ADMITTED_BY
from trimtab.simcore.kube.identity import controller_of, is_batch
from trimtab.simcore.kube.objects import Pod

_MIRROR = "kubernetes.io/config.mirror"


def gate_pod(tables: Tables, scheduler_name: str, raw: msgspec.Raw) -> JsonPatch:
    pod = msgspec.json.decode(raw, type=Pod)
    ours = pod.spec.scheduler_name == scheduler_name and ADMITTED_BY not in pod.metadata.annotations
    if not (tables.policy.defers and ours and is_batch(pod)) or _belongs_to_a_node(pod) or is_gated(pod):
        return []
    if pod.spec.scheduling_gates:
        return [{"op": "add", "path": "/spec/schedulingGates/-", "value": {"name": GATE}}]
    return [{"op": "add", "path": "/spec/schedulingGates", "value": [{"name": GATE}]}]


def _belongs_to_a_node(pod: Pod) -> bool:
    return (
        bool(pod.spec.node_name)
        or _MIRROR in pod.metadata.annotations
        or controller_of(pod).kind == "DaemonSet"
    )
