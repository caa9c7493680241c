"""Usage on all four axes, from cAdvisor's series in Prometheus."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from trimtab.operator.config import PrometheusConfig
from trimtab.operator.usage.client import PrometheusClient, Series
from trimtab.operator.usage.history import pod_key, read_history
from trimtab.operator.usage.queries import Query, measured_at_query, sample_queries
from trimtab.operator.usage.responses import QueryError
from trimtab.operator.usage.source import HistoryPiece, PodKey, Sample
from trimtab.operator.usage.table import Cells, Rows
from trimtab.scoring.resources import AXIS_COUNT

_OPTIONAL_TABLES = ("node_stall", "node_oom_kills")  # many kubelets do not report these


class PrometheusSource:
    def __init__(self, config: PrometheusConfig) -> None:
        self._config = config
        self._client = PrometheusClient(config)

    def sample(self, node_aliases: Mapping[str, str]) -> Sample:
        failures: dict[str, str] = {}
        try:
            asked_s, measured_s = self._fresh_targets()
        except (QueryError, ValueError) as error:  # usage of unknown age is of no use
            failures["measured_at"] = _cause(error)
            return _Tables(self._config.node_label, {}, {}).sample(0.0, failures)
        tables = _Tables(self._config.node_label, measured_s, node_aliases)
        for query in sample_queries(self._config.node_label, self._config.rate_window_seconds):
            try:
                tables.fill(query, self._client.query(query.expression, asked_s))
            except (QueryError, ValueError) as error:
                failures[query.name] = _cause(error)
        return tables.sample(min(time.time(), *measured_s.values()), failures)

    def history(self, end_s: float) -> Iterator[HistoryPiece]:
        start_s = end_s - self._config.history_days * 86400
        return read_history(self._client, self._config.node_label, start_s, end_s)

    def _fresh_targets(self) -> tuple[float, dict[str, float]]:
        """Prometheus's present time, and when each target that keeps up with the others was measured."""
        label, window_s = self._config.node_label, self._config.rate_window_seconds
        found = [series for batch in self._client.query(measured_at_query(label)) for series in batch]
        measured_s: dict[str, float] = {}
        for series in found:
            if math.isfinite(time_s := float(series.value[1])):
                target = _target(series, label)
                measured_s[target] = max(time_s, measured_s.get(target, time_s))
        if not measured_s:
            raise QueryError("no recent cAdvisor series; check that Prometheus scrapes the kubelets")
        # A sample has one time, that of its oldest row, so one silent node would otherwise age them all.
        oldest_s = max(measured_s.values()) - window_s / 2
        return found[0].value[0], {target: at_s for target, at_s in measured_s.items() if at_s >= oldest_s}


class _Tables:
    """A sample in the making."""

    def __init__(self, node_label: str, fresh: Mapping[str, float], aliases: Mapping[str, str]) -> None:
        self._label, self._fresh = node_label, fresh
        self._node_of = {target: name for target in fresh if (name := _node_name(target, aliases))}
        self._nodes: Rows[str] = Rows()
        self._pods: Rows[PodKey] = Rows()
        self._cells: defaultdict[str, Cells] = defaultdict(Cells)

    def fill(self, query: Query, batches: Iterator[list[Series]]) -> None:
        usable, stranger = 0, None
        for batch in batches:
            kept = [series for series in batch if _target(series, self._label) in self._fresh]
            if query.table == "pod_usage":
                rows = self._pods.number(map(pod_key, kept))
            else:
                stranger = _target(kept[0], self._label) if kept else stranger
                kept = [series for series in kept if _target(series, self._label) in self._node_of]
                rows = self._nodes.number(self._node_of[_target(series, self._label)] for series in kept)
            usable += self._cells[query.table].add(rows, query.axis, [float(s.value[1]) for s in kept])
        if usable or query.table in _OPTIONAL_TABLES:
            return
        if stranger is not None and not self._node_of:
            raise QueryError(f"no series names a known node (one names {stranger[:80]!r}); check nodeLabel")
        raise QueryError("no recent series with a usable value")

    def sample(self, time_s: float, failures: Mapping[str, str]) -> Sample:
        return Sample(
            time_s=time_s,
            node_names=self._nodes.listed(),
            node_usage=self._cells["node_usage"].array(len(self._nodes), AXIS_COUNT),
            node_stall=self._cells["node_stall"].array(len(self._nodes), AXIS_COUNT).clip(max=1),
            node_oom_kills=self._cells["node_oom_kills"].array(len(self._nodes), 1)[:, 0],
            pod_keys=self._pods.listed(),
            pod_usage=self._cells["pod_usage"].array(len(self._pods), AXIS_COUNT),
            failures=failures,
        )


def _target(series: Series, node_label: str) -> str:
    return series.metric.get(node_label) or series.metric.get("instance", "")


def _node_name(target: str, aliases: Mapping[str, str]) -> str | None:
    """
    >>> [_node_name(target, {"::1": "a", "host": "b"}) for target in ("::1", "[::1]:10250", "host:10250")]
    ['a', 'a', 'b']
    """
    return aliases.get(target) or aliases.get(target.rpartition(":")[0].strip("[]"))


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, QueryError) else "a value in the response is not a number"
