"""The PromQL that turns cAdvisor's series into usage. docs/usage-sources.md lists the traps it avoids."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from trimtab.scoring.resources import AXES, CPU, DISK, MEMORY

HISTORY_STEP_S = 900

_CPU = "container_cpu_usage_seconds_total"
_MEMORY = "container_memory_working_set_bytes"
_READ, _WRITTEN = "container_fs_reads_bytes_total", "container_fs_writes_bytes_total"
_RECEIVED, _SENT = "container_network_receive_bytes_total", "container_network_transmit_bytes_total"
_PRESSURES = {CPU: "cpu", MEMORY: "memory", DISK: "io"}

_ROOT = 'id="/"'
_CONTAINERS = 'pod!="",container!="",container!="POD"'
_PODS = 'pod!=""'  # only the sandbox reports network traffic, and it has no container name
_OUTWARD = 'interface!~"lo|(veth|cali|lxc|cilium|cni|cbr|docker|flannel|eni|gke|azv|tunl|vxlan|kube-).*"'
_PHYSICAL = {
    "device": "(?:/dev/)?(?:(?:s|v|xv|h)d[a-z]+|nvme[0-9]+n[0-9]+)",
    "interface": "(?:eth|em|ib|net|en[ospx]|p[0-9]+p)[0-9a-z]+",
}


class Query(NamedTuple):
    name: str
    table: Literal["node_usage", "node_stall", "node_oom_kills", "pod_usage"]
    axis: int
    expression: str


class _Reading(NamedTuple):
    """How selectors become numbers over a window."""

    window: str
    counter: Callable[[str], str]
    gauge: Callable[[str], str]


def measured_at_query(node_label: str) -> str:
    """When each node was last measured. A result's own time says only when it was asked for."""
    selectors = f"{_MEMORY}{{{_ROOT}}}", f"{_CPU}{{{_ROOT}}}", f"{_MEMORY}{{{_CONTAINERS}}}"
    return " or ".join(f"max by ({_target(node_label)}) (timestamp({each}))" for each in selectors)


def pod_count_query() -> str:
    return f"count(count by (namespace,pod) ({_MEMORY}{{{_CONTAINERS}}}))"


def sample_queries(node_label: str, window_s: int) -> list[Query]:
    """Present usage. Each series carries `node_label` or `instance`, and pods `namespace` and `pod`."""
    window, target = f"[{window_s}s]", _target(node_label)
    # `rate` would spread a young pod's usage over the whole window.
    now = _Reading(
        window, lambda each: f"irate({each}{window})", lambda each: f"last_over_time({each}{window})"
    )
    stalls = {
        axis: now.counter(f"container_pressure_{resource}_waiting_seconds_total{{{_ROOT}}}")
        for axis, resource in _PRESSURES.items()
    }
    return [
        *(
            Query(f"node_{AXES[axis]}", "node_usage", axis, expression)
            for axis, expression in enumerate(_usage(now, target, _ROOT, _ROOT))
        ),
        *_pod_queries(now, f"namespace,pod,{target}", target),
        *(
            Query(f"node_{AXES[axis]}_stall", "node_stall", axis, f"max by ({target}) ({stall})")
            for axis, stall in stalls.items()
        ),
        Query("node_oom_kills", "node_oom_kills", 0, _oom_kills(window, target)),
    ]


def history_queries(node_label: str, step_s: int = HISTORY_STEP_S) -> list[Query]:
    """Each pod's mean usage while it ran in the `step_s` before each time. A rate needs two scrapes."""
    window, ending = f"[{step_s}s]", f"[{min(90_000, 300 * step_s)}ms]"
    own = f"[{step_s * 1000 - 1}ms]"  # a sample on the step's first instant belongs to the step before

    def counter(each: str) -> str:
        # `rate` is right only for a series that spans the step; for the others, take the slope.
        spanning = f"rate({each}{window}) and {each} offset {step_s}s and last_over_time({each}{ending})"
        rates = f"{spanning} or deriv({each}{window}) >= 0"
        if step_s < HISTORY_STEP_S:  # a coarse series may have only one sample in so short a step
            rates += f" or irate({each}[{2 * step_s}s]) and last_over_time({each}{own})"
        return f"({rates})"

    past = _Reading(window, counter, lambda each: f"avg_over_time({each}{own})")
    return _pod_queries(past, "namespace,pod", _target(node_label))


def _target(node_label: str) -> str:
    return ",".join(dict.fromkeys([node_label, "instance"]))


def _pod_queries(reading: _Reading, by: str, target: str) -> list[Query]:
    *others, network = _usage(reading, by, _CONTAINERS, _PODS)
    own_network = f"{network} unless on (namespace,pod) ({_host_network_pods(reading.window, target)})"
    return [
        Query(f"pod_{AXES[axis]}", "pod_usage", axis, expression)
        for axis, expression in enumerate([*others, own_network])
    ]


def _usage(reading: _Reading, by: str, cgroups: str, network_cgroups: str) -> list[str]:
    """One expression for each axis. `max` merges a restarted container, or a kubelet scraped twice."""

    def both_ways(first: str, second: str, matchers: str) -> str:
        return " + ".join(reading.counter(f"{metric}{{{matchers}}}") for metric in (first, second))

    per_container = f"{by},container"
    cpu = f"max by ({per_container}) ({reading.counter(f'{_CPU}{{{cgroups}}}')})"
    memory = f"max by ({per_container}) ({reading.gauge(f'{_MEMORY}{{{cgroups}}}')})"
    disk = _busiest_layer(both_ways(_READ, _WRITTEN, cgroups), per_container, "device")
    network = _busiest_layer(both_ways(_RECEIVED, _SENT, f"{network_cgroups},{_OUTWARD}"), by, "interface")
    return [*(f"sum by ({by}) ({each})" for each in (cpu, memory, disk)), network]


def _busiest_layer(traffic: str, by: str, label: str) -> str:
    """Add up physical devices. Any other, such as a volume or a bond, repeats their traffic."""
    devices = f"max by ({by},{label}) ({traffic})"
    layered = f'label_replace({devices}, "layer", "$1", "{label}", "{_PHYSICAL[label]}|(.*)")'
    return f"max by ({by}) (sum by ({by},layer) ({layered}))"


def _host_network_pods(window: str, target: str) -> str:
    """Pods whose counter is their node's own, but for being read at another moment."""
    link = f"{target},interface"

    def received(function: str, cgroups: str, by: str = link) -> str:
        return f"max by ({by}) ({function}_over_time({_RECEIVED}{{{cgroups},{_OUTWARD}}}{window}))"

    pod, node = received("max", _PODS, f"namespace,pod,{link}"), received("max", _ROOT)
    slack = f"1.01 * {node} - {received('min', _ROOT)}"
    return f"abs({pod} - on ({link}) group_left () ({node} > 0)) <= on ({link}) group_left () ({slack})"


def _oom_kills(window: str, target: str) -> str:
    """cAdvisor counts a kill against its victim, so only a victim with no limit proves a full node."""

    def kills(cgroups: str) -> str:
        events = f"container_oom_events_total{{{cgroups}}}{window}"
        return f"max by ({target},id) (last_over_time({events}) - min_over_time({events}))"

    unlimited = f"last_over_time(container_spec_memory_limit_bytes{{{_CONTAINERS}}}{window}) == 0"
    outside_pods = kills('pod=""')
    return (
        f"sum by ({target}) ({outside_pods} or ({kills(_CONTAINERS)} > 0 and on ({target},id) {unlimited}))"
    )
