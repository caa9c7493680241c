"""Time `trimtab simulate` as a whole process, and take its peak memory.

    python -m benchmarks.simulator [month] [week] [--before CHECKOUT]

A month is compared with reading its tables in pandas, first with an empty kernel cache. A generated week is
compared with `stock` and, given another checkout of Trimtab, with that.
"""

import argparse
import os
import site
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MONTH = Path(__file__).resolve().parents[2] / "shared/data/traces/bitbrains-2013-08"
READ_WITH_PANDAS = """
import pathlib, sys, pandas
for path in pathlib.Path(sys.argv[1]).iterdir():
    (pandas.read_parquet if path.suffix == ".parquet" else pandas.read_csv)(path)
"""


def cost(*arguments, **environment):
    """Seconds and peak MiB of one Python process."""
    command, began_s = [sys.executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as child:
        said = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(said)
    return time.perf_counter() - began_s, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def simulated(trace, cache, policy="default", checkout=None):
    arguments = ("-m", "trimtab", "simulate", trace, "--policy", policy, "--json")
    if checkout is None:
        return cost(*arguments, NUMBA_CACHE_DIR=cache)
    # With -S the installed Trimtab stays out of the other one's namespace.
    folders = [
        *(str(checkout / part) for part in ("operator", "scoring", "simcore")),
        *site.getsitepackages(),
    ]
    return cost("-S", *arguments, NUMBA_CACHE_DIR=cache, PYTHONPATH=os.pathsep.join(folders))


def show(name, measured, baseline_s, baseline):
    seconds, mib = measured
    print(f"{name:24}{seconds:7.1f} s{mib:6.0f} MiB{seconds / baseline_s:7.2f} times {baseline}", flush=True)


def month(args, cache):
    if not args.month.is_dir():
        print(f"Skipping the month: {args.month} is not there")
        return
    first = simulated(args.month, cache)
    pairs = [
        (cost("-c", READ_WITH_PANDAS, args.month), simulated(args.month, cache)) for _ in range(args.repeats)
    ]
    (pandas_s, _), later = map(min, zip(*pairs, strict=True))
    show("A month, first run", first, pandas_s, f"pandas' {pandas_s:.2f} s")
    show("A month, later runs", later, pandas_s, f"pandas' {pandas_s:.2f} s")


def week(args, cache):
    trace = f"generated:week,nodes={args.nodes},pods={args.pods}"
    baselines = {"stock": ("stock", None)} | (
        {"the other checkout": ("default", args.before)} if args.before else {}
    )
    contenders = {"default": ("default", None), **baselines}
    for contender in contenders.values():
        simulated("generated:services", cache, *contender)  # compiles
    # In turns, and the best of each, since a shared machine's speed drifts within one run.
    rounds = [[simulated(trace, cache, *each) for each in contenders.values()] for _ in range(args.repeats)]
    ours, *others = map(min, zip(*rounds, strict=True))
    for name, (baseline_s, _) in zip(baselines, others, strict=True):
        show("A week", ours, baseline_s, f"the {baseline_s:.1f} s of {name}")


def main():
    parts = {"month": month, "week": week}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="by default, both")
    parser.add_argument("--month", type=Path, default=MONTH, help="a Bitbrains trace folder")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--before", type=Path, help="another checkout, whose dependencies are installed here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        for name in args.parts or parts:
            if name not in parts:
                parser.error(f"{name}: choose among {', '.join(parts)}")
            parts[name](args, cache)


if __name__ == "__main__":
    main()
