"""The runs that `benchmarks.iterations` forecasts: recorded on this machine, or read from public logs."""

import csv
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import islice, product
from pathlib import Path

from trimtab.reporter import Reporter
from trimtab.scoring.forecast.iterations.reports import Report
from trimtab.simcore.iterations.algorithms import components, first_centres, kmeans, pagerank
from trimtab.simcore.iterations.generated import generated_graph, generated_points
from trimtab.simcore.iterations.inputs import read_graph
from trimtab.simcore.iterations.logs import read_log

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
GRAPHS = {"wiki-Vote": "wiki-Vote.txt.xz", "CA-GrQc": "CA-GrQc.txt"}
REPEATS = 4
_MAX_ITERATIONS = 100
# The Spark jobs of each application that are its loop. The others load, set up and evaluate.
_ELLIS_LOOPS = {
    "gbt": range(4, 33),
    "kmeans": range(7, 17),
    "logisticregression": range(4, 25),
    "mpc": range(1, 22),
}


def _jobs(for_tuning):
    """(algorithm, input, size, tolerance, start). The inputs for tuning share nothing with the others."""
    if for_tuning:
        graphs = {"small": generated_graph(10_000, 10), "medium": generated_graph(80_000, 11)}
        clouds = {"small": generated_points(10_000, 10), "medium": generated_points(30_000, 11)}
    else:
        graphs = {name: read_graph(DATA / "graphs" / file) for name, file in GRAPHS.items()}
        graphs |= {"medium": generated_graph(60_000, 1), "large": generated_graph(200_000, 2)}
        clouds = {"medium": generated_points(20_000, 1), "large": generated_points(60_000, 2)}
    for name, graph in graphs.items():
        size = graph.shape[0]
        yield "pagerank", name, size, 1e-6 / size, [partial(pagerank, graph)] * REPEATS
        yield "components", name, size, 0.5, [partial(components, graph)] * REPEATS
    for name, points in clouds.items():
        starts = [partial(kmeans, points, first_centres(points, 16, seed)) for seed in range(REPEATS)]
        yield "kmeans", name, len(points), 1e-3, starts


@contextmanager
def _competing_load():
    """One process that is busy for 50 ms, then idle for 20 ms, and keeps the memory bus occupied."""
    script = (
        "import time\nblock = bytes(2**25)\nprint(flush=True)\nwhile True:\n end = time.time() + 0.05\n"
        " while time.time() < end: bytearray(block)\n time.sleep(0.02)"
    )
    process = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE)
    try:
        process.stdout.readline()
        yield
    finally:
        process.kill()
        process.communicate()


def _record(path, steps, size, tolerance):
    progress = Reporter(tolerance=tolerance, log=path, input_size=size)
    for residual, active, _ in islice(steps, _MAX_ITERATIONS):
        progress.step(residual, active=active)
        if residual <= tolerance:
            break
    progress.close()


def record_runs(folder):
    """Run every job through the reporter. The folder appears only when it is complete."""
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    for purpose in ("tuning", "test"):
        cases = product(_jobs(purpose == "tuning"), ("bulk", "delta"), ("alone", "loaded"))
        for (algorithm, name, size, tolerance, starts), form, load in cases:
            with _competing_load() if load == "loaded" else nullcontext():
                for repeat, start in enumerate(starts):
                    path = draft / f"{purpose}_{form}_{load}_{algorithm}_{name}_{repeat}.csv"
                    _record(path, start(delta=form == "delta"), size, tolerance)
    draft.rename(folder)


def recorded_sets(folder, purpose):
    """{set: [workload]}, where a workload is its runs in order and a run is a list of reports."""
    workloads = defaultdict(list)
    for path in sorted(folder.glob(f"{purpose}_*.csv")):
        workloads[tuple(path.stem.split("_")[1:5])].append(list(read_log(path).reports))
    sets = defaultdict(list)
    for (form, load, *_), runs in workloads.items():
        sets[f"{form}, {load}"].append(runs)
    return dict(sets)


def _ellis(name):
    runs, loop = defaultdict(list), _ELLIS_LOOPS[name]
    with (DATA / "iterations" / f"ellis-{name}.csv").open() as file:
        for run, *_, job, _, _, duration_ms, workers in islice(csv.reader(file, delimiter="|"), 1, None):
            if int(job) in loop:
                seconds, metrics = float(duration_ms) / 1000, {"parallelism": float(workers)}
                runs[run].append(Report(int(job) - loop.start + 1, seconds, metrics=metrics))
    return [run for run in runs.values() if len(run) == len(loop)]  # two k-means runs were cut short


def public_sets(purpose):
    def nanogpt(name):
        return list(read_log(DATA / "iterations" / f"nanogpt-{name}.csv").reports)

    if purpose == "tuning":
        return {
            "Spark": [_ellis(name)[:15] for name in _ELLIS_LOOPS],
            "nanoGPT adam": [[nanogpt("adam")[:1500]]],
        }
    sets = {f"Spark {name}": [_ellis(name)[15:]] for name in _ELLIS_LOOPS}
    return sets | {f"nanoGPT {name}": [[nanogpt(name)]] for name in ("muon", "scaleup1b", "shampoo")}
