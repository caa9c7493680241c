"""Compare scattered, buddy and selective buddy allocation under EASY, with a node for each processor.

    python -m benchmarks.topology [--logs FOLDER]

The logs are 5,000 jobs each of four from the Parallel Workloads Archive.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.queues import LOGS
from trimtab.scoring.policy import Policy
from trimtab.scoring.queueing.model import SCHEMES
from trimtab.simcore.simulation import simulate
from trimtab.simcore.traces.opening import open_trace

GAINS = (0, 0.05, 0.1, 0.2, 0.3)


def measured(log, scheme, gain):
    """Mean turnaround in minutes, and the share of gangs that were contiguous."""
    queue = {"backfillOrder": "queue", "allocation": {"scheme": scheme}}
    simulation = {"nodePerProcessor": True, "localityGain": gain}
    run = simulate(log, Policy.parse({"queue": queue, "simulation": simulation}, scheme))
    firsts = np.flatnonzero(np.diff(run.trace.pods.job.codes, prepend=-1))
    sizes = np.diff(firsts, append=len(run.node))
    spans = np.maximum.reduceat(run.node, firsts) - np.minimum.reduceat(run.node, firsts) + 1
    return (run.end_s - run.submit_s)[firsts].mean() / 60, (spans == sizes)[sizes > 1].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--logs", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data/schedules"
    )
    folder = parser.parse_args().logs
    if not folder.is_dir():
        parser.exit(message=f"Skipping: {folder} is not there\n")
    print("Mean turnaround in minutes by locality gain, and the gangs that are contiguous with no gain")
    print("| Log | Scheme |", " | ".join(f"{gain:.0%}" for gain in GAINS), "| Contiguous |")
    print("| --- " * (len(GAINS) + 3) + "|")
    for name in LOGS:
        log = open_trace(str(folder / f"{name}-5k.swf.xz"), None)
        for scheme in SCHEMES:
            minutes, contiguous = zip(*(measured(log, scheme, gain) for gain in GAINS), strict=True)
            cells = " | ".join(f"{mean:.0f}" for mean in minutes)
            print(f"| {name.upper()} | {scheme} | {cells} | {contiguous[0]:.0%} |", flush=True)


if __name__ == "__main__":
    main()
