"""Measure Opportune Job Shredding on 5,000 jobs each of four logs of the Parallel Workloads Archive.

    python -m benchmarks.sweeps [--discipline NAME] [--logs FOLDER]

Each cell compares runs with and without shredding, on the same sweeps, over three draws of them.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.queues import LOGS
from trimtab.scoring.policy import Policy
from trimtab.simcore.reshaping import reshaped
from trimtab.simcore.simulation import simulate
from trimtab.simcore.traces.opening import open_trace

SHARES, SEEDS = (0.1, 0.3, 0.5), range(3)


def turnarounds_s(log, discipline, share):
    """[without or with shredding, sweeps or others] A sweep ends with its last task."""
    queue = {"discipline": discipline, "backfillOrder": "queue"}
    plain, shredding = (Policy.parse({"queue": queue | {"shredSweeps": on}}, "") for on in (False, True))
    plain_s, means_s = simulate(log, plain).end_s - log.pods.submit_s, []
    for seed in SEEDS:
        trace = reshaped(log, Policy.parse({"simulation": {"sweepShare": share}}, ""), seed)
        firsts = np.flatnonzero(np.diff(trace.pods.job.codes, prepend=-1))
        shredded_s = np.maximum.reduceat(simulate(trace, shredding).end_s, firsts) - log.pods.submit_s
        is_sweep = trace.pods.is_sweep[firsts]
        means_s.append([[own[is_sweep].mean(), own[~is_sweep].mean()] for own in (plain_s, shredded_s)])
    return np.mean(means_s, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--discipline", default="easy")
    parser.add_argument(
        "--logs", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data/schedules"
    )
    args = parser.parse_args()
    if not args.logs.is_dir():
        parser.exit(message=f"Skipping: {args.logs} is not there\n")
    print("Mean turnaround in minutes, without and with shredding")
    print("| Log | Share | Sweeps | Other jobs |\n" + "| --- " * 4 + "|")
    for name in LOGS:
        log = open_trace(str(args.logs / f"{name}-5k.swf.xz"), None)
        for share in SHARES:
            minutes = turnarounds_s(log, args.discipline, share) / 60
            cells = (
                f"{before:.0f} to {after:.0f} ({after / before - 1:+.1%})" for before, after in minutes.T
            )
            print(f"| {name.upper()} | {share:.0%} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
