"""Time `trimtab simulate` as a whole process, and take its peak memory, under `stock` and `default`.

    python -m benchmarks.simulator [--month TRACE] [--nodes N] [--pods N]

The first run gets an empty kernel cache, and the others use what it compiled.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MONTH = Path(__file__).resolve().parents[2] / "shared/data/traces/bitbrains-2013-08"


def cost(trace, policy, cache):
    """Seconds, peak MiB, and whether it said that it was compiling."""
    command = [sys.executable, "-m", "trimtab", "simulate", str(trace), "--policy", policy, "--json"]
    environment, began_s = os.environ | {"NUMBA_CACHE_DIR": str(cache)}, time.perf_counter()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as child:
        said = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(said)
    peak_mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - began_s, peak_mib, "Compiling" in said


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--month", type=Path, default=MONTH, help="a Bitbrains trace folder")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=1_000_000)
    args = parser.parse_args()
    cases = {
        "first run": "generated:services",
        "month": args.month,
        "tenth of the week": f"generated:week,nodes={args.nodes // 10},pods={args.pods // 10}",
        "week": f"generated:week,nodes={args.nodes},pods={args.pods}",
    }
    if not args.month.is_dir():
        print(f"Skipping the month: {cases.pop('month')} is not there")

    print(f"{'':18} {'stock':>20} {'default':>20}  time over stock")
    seconds = {}
    with tempfile.TemporaryDirectory() as caches:
        for case, trace in cases.items():
            stock, default = (cost(trace, policy, Path(caches, policy)) for policy in ("stock", "default"))
            seconds[case] = default[0]
            cells = " ".join(f"{time_s:8.1f} s {mib:5.0f} MiB" for time_s, mib, _ in (stock, default))
            notice = "  (said that it compiles)" if stock[2] or default[2] else ""
            print(f"{case:18} {cells}  {default[0] / stock[0]:.2f}{notice}", flush=True)
    print(f"A tenth of the week takes {seconds['tenth of the week'] / seconds['week']:.2f} of its time")


if __name__ == "__main__":
    main()
