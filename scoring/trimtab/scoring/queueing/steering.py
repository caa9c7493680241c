"""The room that a plan counts on, which pods from outside the queue should stay out of."""

from typing import NamedTuple

import numpy as np

from trimtab.scoring.queueing.snapshot import Decision, Snapshot
from trimtab.scoring.resources import Bools, Floats, Ints


class ReservedRoom(NamedTuple):
    from_s: Floats  # [node] when it is first needed; infinite if never
    spare: Floats  # [node, column] what is left then, beside all the reservations on the node


def reserved_room(snapshot: Snapshot, decision: Decision, awaited: Ints) -> ReservedRoom:
    """`awaited` are the nodes of pods that were admitted earlier, and have yet to be bound."""
    running, from_s = snapshot.running, np.full(len(snapshot.allocatable), np.inf)
    spare = snapshot.allocatable.copy()
    from_s[awaited] = snapshot.now_s
    starting = {
        row: (snapshot.now_s, nodes) for row, nodes in (decision.admitted | decision.shredded).items()
    }
    for row, (start_s, nodes) in (*starting.items(), *decision.reservations.items()):
        from_s[nodes] = np.minimum(from_s[nodes], start_s)
        np.subtract.at(spare, nodes, snapshot.waiting.requests[row])
    staying = ~(running.end_s <= from_s[running.node])
    np.subtract.at(spare, running.node[staying], running.requests[staying])
    return ReservedRoom(from_s, spare)


def intrudes(room: ReservedRoom, nodes: Ints, requests: Floats, end_s: float) -> Bools:
    """On which of these nodes a pod that stays until `end_s` would take reserved room."""
    too_large = ((requests > room.spare[nodes] + 1e-9) & (requests > 0)).any(axis=1)
    return np.asarray(too_large & (room.from_s[nodes] < end_s))
