"""Keeps this replica's latest placement decisions, for explanations and metrics.

Recording one keeps a reference to its scores. They are cut down to the few that matter when the pod is bound.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from trimtab.kube.identity import workload_of
from trimtab.kube.objects import Pod
from trimtab.operator.mirror.tables import Tables, WorkloadKey
from trimtab.operator.placement.explain.model import Candidate, Decision, Profile
from trimtab.operator.runtime.metrics import Metrics
from trimtab.scoring.kernels.jit import Record, Records
from trimtab.scoring.placement import sparing, stock
from trimtab.scoring.placement.ranking import BEST, NO_OPINION
from trimtab.scoring.resources import AXES, MEMORY, Floats

MAX_KEPT = 20_000
MAX_WHOLE = 128
SHOWN_NODES = 5
_SPARED = {sparing.IS_LEAVING: "leaving", sparing.FOR_GPUS: "gpus"}


@dataclass(slots=True)
class _Entry:
    decision: Decision  # without its candidates, which are made from the next two when someone asks
    names: Sequence[str]
    matches: Records
    need: Floats  # [axis] the pod's expected usage in its busiest hour
    judged: bool = False

    def cut(self, bound_to: str = "") -> None:
        self.decision.any_headroom |= bool(self.matches["has_headroom"].any())
        places = np.lexsort((-self.matches["merit"], -self.matches["rank"]))[:SHOWN_NODES].tolist()
        if bound_to in self.names and (landed := self.names.index(bound_to)) not in places:
            places.append(landed)
        self.names, self.matches = [self.names[place] for place in places], self.matches[places]


class Decisions:
    def __init__(self, tables: Tables, metrics: Metrics) -> None:
        self._tables, self._metrics = tables, metrics
        self._kept = OrderedDict[str, _Entry]()  # by UID, oldest first
        self._whole = OrderedDict[str, _Entry]()
        self.on_unsteered: Callable[[Pod, str], None] = lambda *_: None  # takes Trimtab's own choice too

    def __contains__(self, uid: str) -> bool:
        return uid in self._kept

    def outcome_of(self, matches: Records) -> str:
        if not len(matches) or matches["rank"][0] == NO_OPINION:
            return "no_metrics"
        return "ranked" if self._tables.policy.steers else "shadow"

    def record(
        self,
        pod: Pod,
        outcome: str,
        names: Sequence[str],
        matches: Records,
        now_s: float,
        in_hindsight: bool = False,
    ) -> None:
        """Keep the decision on the pod that was ranked last."""
        if not in_hindsight:
            self._metrics.decisions[outcome].inc()
        if not len(matches):
            return
        best, uid = int(matches["rank"].argmax()), pod.metadata.uid
        chosen = names[best] if matches["rank"][best] == BEST else None
        profile = self._profile((pod.metadata.namespace, workload_of(pod)), now_s)
        age_s = self._metrics_age_s(int(matches["node"][best]), now_s)
        self._kept.pop(uid, None)
        demand = self._tables.demand
        need = demand["vector"]["mean"][:, : demand["hours"]].max(axis=1, initial=0)
        decision = Decision(now_s, outcome, chosen, len(names), [], profile, age_s, False, in_hindsight)
        entry = _Entry(decision, names, matches, need)
        self._kept[uid] = self._whole[uid] = entry
        if len(self._whole) > MAX_WHOLE:
            self._whole.popitem(last=False)[1].cut()
        if len(self._kept) > MAX_KEPT:
            self._kept.popitem(last=False)

    def changed(self, pod: Pod) -> None:
        entry, node = self._kept.get(pod.metadata.uid), pod.spec.node_name
        if entry and node and not entry.judged:
            entry.judged = True
            self._whole.pop(pod.metadata.uid, entry).cut(node)
            made = entry.decision
            if made.chosen and (made.nodes_considered > 1 or made.outcome == "released"):  # it had a choice
                self._metrics.bindings.labels(made.outcome, str(node == made.chosen).lower()).inc()
                if made.outcome == "shadow":
                    self.on_unsteered(pod, made.chosen)

    def deleted(self, uid: str) -> None:
        self._kept.pop(uid, None)
        self._whole.pop(uid, None)

    def find(self, uid: str) -> Decision | None:
        if (entry := self._kept.get(uid)) is None:
            return None
        if not entry.judged:
            entry = replace(entry)  # it may yet land on a node that the cut would drop
            entry.cut()
        pairs = zip(entry.names, entry.matches, strict=True)
        candidates = [self._candidate(name, match, entry.need) for name, match in pairs if match["node"] >= 0]
        return msgspec.structs.replace(entry.decision, candidates=candidates)

    def _profile(self, key: WorkloadKey, now_s: float) -> Profile:
        row, workloads = self._tables.workload_row(key), self._tables.state.workloads
        trust, learned_s = max(workloads["trust"][row].tolist()), float(workloads["learned_s"][row])
        if not trust:
            return Profile("requests", None, 0.0)
        source, loaded_s = self._tables.profile_sources.get(row, ("live", 0.0))
        return Profile("live" if learned_s > loaded_s else source, now_s - learned_s, trust)

    def _metrics_age_s(self, node_row: int, now_s: float) -> float | None:
        measured_s = max(self._tables.state.nodes["measured_s"][node_row].tolist()[: MEMORY + 1])
        return now_s - measured_s if measured_s and node_row >= 0 else None

    def _candidate(self, name: str, match: Record, need: Floats) -> Candidate:
        row = self._tables.nodes.by_key.get(name)
        capacity = np.zeros(len(AXES)) if row is None else self._tables.state.nodes["capacity"][row]
        return Candidate(
            name,
            rank=int(match["rank"]),
            peak=dict(zip(AXES, match["peak"].tolist(), strict=True)),
            terms={term: float(match[term]) for term in match.dtype.names if match.dtype[term].kind == "f"},
            spread_score=int(match["spread_score"]),
            request_score=stock.score_of_shares(*match["requested"].tolist()),
            pod_share={AXES[axis]: float(need[axis] / capacity[axis]) for axis in np.flatnonzero(capacity)},
            spared=_SPARED.get(int(match["spared"])),
        )
