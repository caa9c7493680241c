"""A queue and its plan as record arrays.

Amounts are whole numbers of a small unit, so that taking and giving back room leaves no rounding error.
"""

from typing import NamedTuple

import numpy as np

from trimtab.scoring.errors import InputError
from trimtab.scoring.heap import new_heap
from trimtab.scoring.jit import Record, Records, record, record_of
from trimtab.scoring.policy.queue import QueuePolicy
from trimtab.scoring.resources import CPU, Bools, Floats, Ints
from trimtab.scoring.state import MAX_COUNTED

FCFS, EASY, CONSERVATIVE, SELECTIVE, LOOKAHEAD = range(5)
DISCIPLINES = ("fcfs", "easy", "conservative", "selective", "lookahead")
ARRIVAL, SHORTEST, EXPANSION, UPWARD_RANK = range(4)
ORDERS = ("arrival", "shortest", "expansion", "upward-rank")
BYPASSED_FIRST, SELECTED_FIRST, MOST_JOBS, LARGEST_SLOWDOWN = range(4)
RULES = ("bypassed-first", "selected-first", "most-jobs", "largest-slowdown")
SCATTERED, BUDDY, SELECTIVE_BUDDY = range(3)
SCHEMES = ("scattered", "buddy", "selective-buddy")
UNSEEN, WAITING, RESERVED, RUNNING, FINISHED, IMPOSSIBLE, WITHDRAWN = range(7)

NOBODY = -1
LIVE_DEPTH = 100
SHORTEST_S = 0.001  # a job that held no time could not be told from one that has ended
CATEGORIES = 4
KNAPSACK_CELLS = 2**17
_AMOUNTS = ("f8", MAX_COUNTED)

JOB = record(
    status="i4",
    mask="i4",  # its row of `Plan.eligible`
    pods="i8",
    request=_AMOUNTS,  # of each pod
    first_pod="i8",  # in `Plan.pod_nodes`
    priority="i8",
    width="f8",  # cores in all
    submit_s="f8",
    estimate_s="f8",
    limit_s="f8",  # as declared, or infinite
    rank="f8",  # within a priority, the lowest goes first
    start_s="f8",  # the time that it holds in the plan
    end_s="f8",
    ticket="i8",  # counts up with each start that is given out
    upward_s="f8",  # its upward rank
    origin="i4",  # its own row, or that of the sweep that it was shredded from
    is_sweep="?",  # only where sweeps are shredded
)

# A node's free room from the end of the step before, or from now, until `end_s`. The last never ends.
STEP = record(end_s="f8", next="i8", free=_AMOUNTS)

NODE = record(
    first="i8",  # step
    spare="f8",  # its free shares now, summed over the columns
    count="i8",  # scratch: how many pods of the job in hand fit
    turn="i8",  # which of equally full nodes is filled first
    allocatable=_AMOUNTS,
    lasting=_AMOUNTS,  # what is left by the pods that have no end
    place="i8",  # from `topology.places`
    position="i4",  # the same order with no gaps, and unlabelled nodes last
    in_order="i4",  # of row `i`: the node at position `i`
    most="i8",  # scratch from here on: how many pods of the job in hand could ever fit
    cost="f8",  # of giving it to that job
    heir="i4",  # the node that has taken over its reservations
    role="i1",
    is_twin="?",
)

POOL = record(
    now_s="f8",
    columns="i8",
    steps="i8",  # rows ever used
    first_unused="i8",  # of the steps that were given back, or NOBODY
    room=_AMOUNTS,  # free now on all nodes together
    scheme="i8",
    labelled="i8",  # how many nodes have a place
    levels="i8",  # of blocks, from single nodes to all
)

LINE = record(
    waiting="i8",
    admitted="i8",
    reserved="i8",
    tickets="i8",
    rows="i8",  # of `Queue.jobs` that are in use; the others are spare, for the tasks of sweeps
    disturbed="?",  # something has taken room that may have been reserved
)

SLOWDOWNS = record(total="f8", count="f8")  # of finished jobs, one row for each category
CELL = record(merit=("f8", 2))  # the best set of each size: of jobs that end in time, and of the others


class Plan(NamedTuple):
    pool: Records  # POOL, one row
    nodes: Records  # NODE
    steps: Records  # STEP
    eligible: Bools  # [mask, node]
    pod_nodes: Ints  # where each pod of a reserved or running job goes
    turns: Records  # scratch: a heap of nodes


class Knapsack(NamedTuple):
    cells: Records  # CELL
    taken: Bools  # [candidate, size]


class Queue(NamedTuple):
    plan: Plan
    line: Records  # LINE, one row
    jobs: Records  # JOB
    waiting: Ints  # jobs in the queue's order, with or without a reservation
    admitted: Ints  # jobs that the driver has yet to start, by ticket
    candidates: Ints  # scratch
    slowdowns: Records  # SLOWDOWNS
    knapsack: Knapsack


def rules_of(policy: QueuePolicy, default_depth: int) -> Record:
    """The policy as one record, which is how kernels read it."""
    selective = policy.selective
    fixed = selective.model_dump(by_alias=False)
    return record_of(
        discipline=DISCIPLINES.index(policy.discipline),
        promises=policy.discipline in ("conservative", "selective"),
        shreds=shreds(policy),
        order=ORDERS.index(policy.order),
        shortest_first=policy.discipline == "easy" and policy.backfill_order == "shortest",
        seniority_s=policy.seniority_seconds or np.inf,
        depth=policy.reservation_depth or default_depth,
        lookahead_depth=policy.lookahead.depth,
        lookahead_rule=RULES.index(policy.lookahead.rule),
        **fixed,
    )


def shreds(policy: QueuePolicy) -> bool:
    return policy.shred_sweeps and policy.discipline != "fcfs"


def new_queue(
    policy: QueuePolicy,
    allocatable: Floats,
    eligible: Bools,
    pods: Ints,
    requests: Floats,
    places: Ints | None = None,
    spare_rows: int = 0,
) -> Queue:
    """Empty nodes, and a row for each job. The driver fills in masks, priorities and times.

    `allocatable` is [node, column] and `requests` is [job, column], with cores first.
    """
    node_count, columns = allocatable.shape
    if columns > MAX_COUNTED:
        raise InputError(f"the queue counts {columns} resources; the limit is {MAX_COUNTED}")
    allocatable = np.clip(allocatable, 0, 2.0**50)
    scale = np.where(allocatable.max(axis=0, initial=0) < 1e7, 1000, 1)  # bytes need no finer unit
    offered = np.floor(allocatable * scale + 1e-6)

    rows = np.zeros(len(pods) + spare_rows, JOB)
    jobs = rows[: len(pods)]
    jobs["pods"], jobs["first_pod"], jobs["width"] = pods, pods.cumsum() - pods, pods * requests[:, CPU]
    jobs["limit_s"], jobs["origin"] = np.inf, np.arange(len(jobs))
    jobs["request"][:, :columns] = np.ceil(requests * scale - 1e-6)

    pool, nodes = np.zeros(1, POOL), np.zeros(node_count, NODE)
    steps = np.zeros(node_count + 2 * (int(np.minimum(pods, node_count).sum()) + spare_rows) + 4, STEP)
    pool["now_s"], pool["columns"], pool["steps"], pool["first_unused"] = -np.inf, columns, node_count, NOBODY
    pool["room"][0, :columns] = offered.sum(axis=0)
    nodes["first"], nodes["spare"] = np.arange(node_count), (offered > 0).sum(axis=1)
    nodes["allocatable"][:, :columns] = nodes["lasting"][:, :columns] = offered
    steps["end_s"][:node_count], steps["free"][:node_count, :columns] = np.inf, offered
    pool["scheme"], nodes["turn"] = SCHEMES.index(policy.allocation.scheme), np.arange(node_count)
    _put_in_order(pool, nodes, np.arange(node_count) if places is None else places)

    pod_nodes = np.zeros(int(pods.sum()), np.int64)
    plan = Plan(pool, nodes, steps, np.array(eligible, np.bool_, order="C"), pod_nodes, new_heap(node_count))
    cells = KNAPSACK_CELLS + 1 if policy.discipline == "lookahead" else 0
    knapsack = Knapsack(np.zeros(cells, CELL), np.zeros((policy.lookahead.depth, cells), np.bool_))
    waiting, admitted, candidates = np.zeros((3, len(rows)), np.int64)
    line, slowdowns = np.zeros(1, LINE), np.zeros(CATEGORIES, SLOWDOWNS)
    line["rows"] = len(jobs)
    return Queue(plan, line, rows, waiting, admitted, candidates, slowdowns, knapsack)


def _put_in_order(pool: Records, nodes: Records, places: Ints) -> None:
    order = np.lexsort((places, places < 0))
    nodes["place"], nodes["in_order"], nodes["position"] = places, order, np.argsort(order)
    pool["labelled"], pool["levels"] = (places >= 0).sum(), int(places.max(initial=0)).bit_length() + 1
