"""Measure Multiple Simultaneous Requests, with four logs of the Parallel Workloads Archive as sites.

    python -m benchmarks.sites [--days N] [--logs FOLDER]

Every site runs EASY. Three in ten parallel jobs are taken to be sweeps of one-processor tasks.
"""

import argparse
from pathlib import Path

from benchmarks.queues import LOGS, opened
from trimtab.scoring.policy import Policy
from trimtab.simcore.sites.joining import joined
from trimtab.simcore.sites.sharing import NO_SHARING, figures_of, simulate_sites
from trimtab.simcore.traces.cutting import before


def easy(shreds):
    queue = {"discipline": "easy", "backfillOrder": "queue", "shredSweeps": shreds}
    return Policy.parse({"queue": queue, "simulation": {"sweepShare": 0.3}}, "easy")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=float, default=90, help="how much of each log")
    parser.add_argument(
        "--logs", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data/schedules"
    )
    args = parser.parse_args()
    if not args.logs.is_dir():
        print(f"Skipping: {args.logs} is not there")
        return
    logs = {name: opened(args.logs, name) for name in LOGS}
    logs = {name: before(log, log.pods.submit_s.min() + args.days * 86400) for name, log in logs.items()}
    trace = joined(logs, easy(False))
    print("Mean bounded slowdown")
    for shreds in (False, True):
        for name, copies in (("No sharing", NO_SHARING), ("K = 1", 1), ("K = 2", 2), ("K = all", len(logs))):
            figures = figures_of(simulate_sites(trace, easy(shreds), copies))
            if not shreds and copies == NO_SHARING:
                print("| |", " | ".join(f"{group} ({of['jobs']:,})" for group, of in figures.items()), "|")
                print("| --- " * (1 + len(figures)) + "|")
            cells = (f"{of['mean_bounded_slowdown']:.1f}" for of in figures.values())
            print(f"| {name}{', shredding' * shreds} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
