"""Task graphs in the simulator: which jobs are ready, and their upward ranks as run times are learned.

A workflow is a connected part of the graph. Ranking it takes a step for each of its jobs and edges, and each
arrival or completion in it pays for a fixed number of steps, so the total stays linear. A small workflow is
ranked again after every event.
"""

from typing import NamedTuple

import numpy as np

from trimtab.scoring.kernels import heap
from trimtab.scoring.kernels.jit import Record, Records, compact_kernel, hot_kernel, record
from trimtab.scoring.queueing.graphs.ranks import Links, links_of, update_ranks
from trimtab.scoring.queueing.model import NOBODY
from trimtab.scoring.resources import Floats, Ints
from trimtab.simcore.traces.model import Codes

_STEPS_PER_EVENT = 128

# A job of the trace that has a predecessor or a successor.
VERTEX = record(
    row="i8",  # in the queue, or NOBODY
    workflow="i8",
    pods_left="i8",
    awaited="i8",  # predecessors that have not finished
    first_successor="i8",
    successors="i8",
    arrived="?",
)
WORKFLOW = record(first="i8", end="i8", first_link="i8", end_link="i8", credit="i8", touched="i8")


class Graph(NamedTuple):
    vertices: Records  # VERTEX, workflow by workflow
    successors: Ints
    workflows: Records  # WORKFLOW
    links: Ints  # [edge, 2] as `Links.edges`, numbered within each workflow
    stale: Records  # heap of the workflows to rank again
    costs_s: Floats  # scratch, for the vertices of the workflow in hand
    ranks_s: Floats
    transfers_s: Floats  # all zero


@compact_kernel
def arrive(graph: Graph, vertex: Record) -> bool:
    """Note that a job of a workflow has been submitted, and return whether its predecessors have ended."""
    vertex.arrived = True
    _pay(graph, vertex)
    return bool(vertex.awaited == 0)


@compact_kernel
def finish(graph: Graph, vertex: Record, pods: int, ready: Records, now_s: float) -> None:
    """Put the jobs that waited only for these pods into the heap `ready`."""
    _pay(graph, vertex)
    vertex.pods_left -= pods
    if vertex.pods_left == 0:
        for edge in range(vertex.first_successor, vertex.first_successor + vertex.successors):
            later = graph.vertices[graph.successors[edge]]
            later.awaited -= 1
            if later.awaited == 0 and later.arrived:
                heap.put(ready, later.row, now_s, later.row)


@hot_kernel
def touch(graph: Graph, vertex: Record, event: int) -> None:
    """Note that an event may have changed the run times in a job's workflow."""
    if graph.workflows[vertex.workflow].touched != event:
        graph.workflows[vertex.workflow].touched = event
        _pay(graph, vertex)


@compact_kernel
def rank(graph: Graph, flow: Record) -> None:
    """Compute one workflow's upward ranks into `graph.ranks_s`, from the run times in `graph.costs_s`."""
    count, edges = flow.end - flow.first, graph.links[flow.first_link : flow.end_link]
    update_ranks(graph.ranks_s[:count], graph.costs_s[:count], Links(edges, graph.transfers_s))
    flow.credit -= count + len(edges)


@compact_kernel
def _pay(graph: Graph, vertex: Record) -> None:
    flow = graph.workflows[vertex.workflow]
    flow.credit += _STEPS_PER_EVENT
    if flow.credit >= 0:
        heap.put(graph.stale, vertex.workflow, 0.0, 0)


def build_graph(predecessors: Codes, codes: Codes, pods: Ints, queued: int) -> tuple[Graph, Ints]:
    """Return the graph, and each row's vertex or NOBODY. `codes` and `pods` are each row's job and size."""
    named, edges = np.unique(predecessors, return_inverse=True)
    edges, count = edges.reshape(-1, 2), len(named)
    roots, workflow = np.unique(_roots(count, edges), return_inverse=True)
    order = np.argsort(workflow, kind="stable")
    renumbered, workflow = np.argsort(order), workflow[order]
    edges, rows = renumbered[edges], np.flatnonzero(np.isin(codes, named))
    of_row = np.full(len(codes), NOBODY)
    of_row[rows] = renumbered[np.searchsorted(named, codes[rows])]

    vertices = np.zeros(count, VERTEX)
    vertices["row"], vertices["workflow"] = NOBODY, workflow
    vertices["row"][of_row[rows[rows < queued]]] = rows[rows < queued]
    np.add.at(vertices["pods_left"], of_row[rows], pods[rows])
    edges = edges[vertices["pods_left"][edges[:, 1]] > 0]  # the others had ended before the trace's window
    vertices["awaited"], vertices["successors"] = (np.bincount(side, minlength=count) for side in edges.T)
    vertices["first_successor"] = vertices["successors"].cumsum() - vertices["successors"]
    successors = edges[np.argsort(edges[:, 1], kind="stable"), 0]

    links = links_of(count, edges).edges
    links = links[np.argsort(workflow[links[:, 0]], kind="stable")]
    flows, owners, bounds = np.zeros(len(roots), WORKFLOW), workflow[links[:, 0]], np.arange(len(roots) + 1)
    firsts, first_links = np.searchsorted(workflow, bounds), np.searchsorted(owners, bounds)
    flows["first"], flows["end"] = firsts[:-1], firsts[1:]
    flows["first_link"], flows["end_link"] = first_links[:-1], first_links[1:]
    stale, times_s = heap.new_heap(len(flows)), np.zeros((3, max(count, len(links))))
    return Graph(vertices, successors, flows, links - firsts[owners, None], stale, *times_s), of_row


def _roots(count: int, edges: Ints) -> Ints:
    """Return, for each vertex, the lowest vertex that it is connected to.

    >>> _roots(5, np.array([[4, 2], [2, 1], [3, 0]])).tolist()
    [0, 1, 1, 0, 1]
    """
    roots = np.arange(count)
    while (roots[edges[:, 0]] != roots[edges[:, 1]]).any():
        np.minimum.at(roots, roots[edges].max(axis=1), roots[edges].min(axis=1))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return roots
