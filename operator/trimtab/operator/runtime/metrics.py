"""Every metric that the operator exports. No label takes the name of a pod, node or workload."""

from collections.abc import Collection, Iterable, Sequence
from importlib.metadata import version
from itertools import product
from typing import TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from trimtab.remote.usage.queries import sample_queries
from trimtab.scoring.resources import AXES

_Metric = TypeVar("_Metric", Counter, Gauge, Histogram)

_REQUEST_BUCKETS_S = (0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2)
_WAIT_BUCKETS_S = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
_MISS_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 1, 2, 5)

_VERBS = ("filter", "prioritize")
_API_CODES = ("200", "400", "401", "403", "404", "409", "413", "421", "429", "503")
_JOB_STARTS = ("admitted", "offered", "opened", "task_started", "pod_started", "released")
_JOB_RETURNS = ("lapsed", "rolled_back", "yielded", "stopped", "held_again", "reset", "requeued")
_REVISIONS = ("NodeLost", "RoomTaken", "Overrun", "Overtaken", "Replanned")
_REPORTS = ("learned", "restarted", "duplicate", "late", "invalid")
_WRITES = (
    "event",
    "eviction",
    "floor",
    "forecast",
    "job",
    "memory",
    "model",
    "pod",
    "policy",
    "profile",
    "progress",
    "queue",
    "release",
)
_QUERIES = ("measured_at", "nodes", "pods", "worker", *(query.name for query in sample_queries("node", 1)))


disable_created_metrics()  # type: ignore[no-untyped-call]  # they would double the counters' series


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.request_duration = self._histogram(
            "extender_request_duration_seconds",
            "Time to answer kube-scheduler.",
            _REQUEST_BUCKETS_S,
            verb=_VERBS,
        )
        self.refused = self._counter(
            "extender_refused_requests", "Malformed or oversized requests.", verb=_VERBS
        )
        outcomes = ("ranked", "released", "shadow", "no_metrics")
        decisions = self._counter("decisions", "Pods scored, by what came of it.", outcome=outcomes)
        self.decisions = {name: decisions.labels(name) for name in outcomes}
        self.bindings = self._counter(
            "bindings",
            "Scored pods, by whether they were bound to Trimtab's first choice.",
            outcome=("ranked", "released", "shadow"),
            agreed=("true", "false"),
        )
        self.admissions = self._counter(
            "admissions",
            "Objects that the webhook saw.",
            outcome=("held", "opted_in", "passed", "unreadable"),
        )
        self.api_requests = self._counter("api_requests", "Calls of the operator's API.", code=_API_CODES)
        self.releases = self._counter(
            "releases", "Gates lifted.", reason=("room", "overdue", "policy", "error")
        )
        self.deferral_duration = self._histogram(
            "deferral_duration_seconds",
            "Time from a pod's creation until its gate was lifted.",
            _WAIT_BUCKETS_S,
        )
        self.queued_jobs = self._gauge("queue_jobs", "Jobs of each Queue that exists.", "queue", "state")
        self.job_writes = self._counter(
            "job_writes", "Changes made to queued Jobs.", action=_JOB_STARTS + _JOB_RETURNS
        )
        self.revisions = self._counter("plan_revisions", "Reservations that moved back.", reason=_REVISIONS)
        self.queue_wait = self._histogram(
            "queue_wait_seconds", "Time from a Job's creation until its admission.", _WAIT_BUCKETS_S
        )
        self.plan_duration = Histogram(
            "trimtab_plan_duration_seconds", "Time to plan one Queue.", registry=self.registry
        )
        by_team = ("queue", "team", "resource")
        self.team_resources = self._gauge(
            "team_resources", "What a team is guaranteed, uses and borrows.", *by_team, "state"
        )
        self.team_hours = self._gauge(
            "team_resource_hours", "A team's use so far, such as GPU-hours.", *by_team
        )
        self.forecast_hit_rate = self._gauge(
            "forecast_p90_hit_rate", "Share of the last 1,000 waits that ended by their first quoted p90."
        )
        self.forecast_examples = self._gauge("forecast_examples", "Examples in the history of waits.")
        self.forecast_writes = self._counter("forecast_writes", "Forecasts written or erased.")
        self.progress_reports = self._counter("progress_reports", "Reports of iterations.", outcome=_REPORTS)
        self.reporting_pods = self._gauge("progress_pods", "Running pods that have reported progress.")
        self.next_step_error = self._histogram(
            "progress_next_error_ratio", "Relative error of the forecast time of an iteration.", _MISS_BUCKETS
        )
        self.remaining_error = self._histogram(
            "progress_remaining_error_ratio",
            "Relative error of the time left, as forecast when a pod was so many percent through.",
            _MISS_BUCKETS,
            percent=("25", "50", "75"),
        )
        self.overloads = self._counter("overloads", "Overload events, from readings and signals alike.")
        self.overload_signals = self._counter(
            "overload_signals",
            "Signs of overload beside readings.",
            signal=("pressure", "eviction", "oom_kill"),
        )
        self.overloaded_nodes = self._gauge("overloaded_nodes", "Nodes that stay above a threshold now.")
        self.moves = self._counter(
            "moves", "Moves of pods off hot nodes.", outcome=("evicted", "refused", "shadow")
        )
        self.floor_nodes = self._gauge("floor_nodes", "The fewest nodes that the pool should have.")
        self.shadow_seconds = self._counter(
            "shadow_pod_seconds", "Time of the pods that stock put elsewhere than Trimtab would have."
        )
        self.shadow_overloaded_seconds = self._counter(
            "shadow_overloaded_pod_seconds",
            "The part of that time in which the node that each chose was overloaded.",
            chooser=("stock", "trimtab"),
        )
        self.examples = self._counter(
            "classifier_examples", "Placements learned from.", label=("healthy", "overloaded")
        )
        self.drifts = self._counter("classifier_drifts", "Times that the classifier forgot after drift.")
        self.classifier_weight = self._gauge(
            "classifier_weight", "The trust that it has earned, from 0 to 1."
        )
        self.deferred = self._gauge("pods_deferred", "Pods that wait for headroom.")
        self.usage_errors = self._counter("usage_query_errors", "Usage queries that failed.", query=_QUERIES)
        self.write_errors = self._counter(
            "api_write_errors", "Writes that the API server did not take.", kind=_WRITES
        )
        self.failures = self._counter(
            "duty_failures", "Unexpected errors, which the log describes.", duty=["watch"]
        )
        self.leader = self._gauge("leader", "1 while this replica learns and writes.")
        self.ready = self._gauge("ready", "1 once this replica has read the cluster and serves.")
        self.untried_pods = self._gauge("pods_untried", "Pods that kube-scheduler has yet to bind or refuse.")
        self.untried_age = self._gauge("untried_pod_age_seconds", "How long the oldest of them has waited.")
        self.policy_valid = self._gauge("policy_valid", "0 while the SchedulingPolicy is refused.")
        self.nodes = self._gauge("nodes", "Nodes known.")
        self.measured_nodes = self._gauge("measured_nodes", "Nodes with a fresh reading.", "axis")
        self.pods = self._gauge("pods", "Pods that hold a node.")
        self.in_flight = self._gauge("pods_in_flight", "Pods booked on a node and not yet seen there.")
        self.profiles = self._gauge("profiles", "Workloads with a learned profile.")
        self.history_loaded = self._gauge("history_loaded", "1 once usage history is read, or not needed.")
        self.sampled_at = self._gauge("usage_timestamp_seconds", "When the newest reading was measured.")
        self._gauge("build_info", "1, with the operator's version.", "version").labels(
            version("trimtab")
        ).set(1)
        _start_series(self.measured_nodes, [AXES])

    def _counter(self, name: str, meaning: str, **labels: Iterable[str]) -> Counter:
        return _start_series(
            Counter(f"trimtab_{name}", meaning, labels, registry=self.registry), labels.values()
        )

    def _histogram(
        self, name: str, meaning: str, buckets: Sequence[float], **labels: Iterable[str]
    ) -> Histogram:
        histogram = Histogram(f"trimtab_{name}", meaning, labels, buckets=buckets, registry=self.registry)
        return _start_series(histogram, labels.values())

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"trimtab_{name}", meaning, labels, registry=self.registry)


def _start_series(metric: _Metric, label_values: Collection[Iterable[str]]) -> _Metric:
    """Start each of a metric's series at 0, since Prometheus cannot see a rise from nothing."""
    for values in product(*label_values) if label_values else ():
        metric.labels(*values)
    return metric
