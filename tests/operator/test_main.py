import re
import subprocess
import sys
from pathlib import Path

import trimtab.operator
import trimtab.remote

HUNG_CALL = """
import asyncio, os, signal, threading
from types import SimpleNamespace
from trimtab.operator import main
from trimtab.remote.threads import off_loop

async def run():
    asyncio.get_running_loop().call_later(0.1, os.kill, os.getpid(), signal.SIGTERM)
    await off_loop(threading.Event().wait)

main.EXIT_PATIENCE_S = 0.1
signal.alarm(60)  # counted from here, since the imports take as long as the machine's load makes them
asyncio.run(main._run_until_signalled(SimpleNamespace(run=run, lease=SimpleNamespace(resign=print))))
"""

ARROW_POOL = """
from contextlib import suppress
from trimtab.cli.main import main

with suppress(SystemExit):
    main()
import pyarrow
print(pyarrow.default_memory_pool().backend_name)
"""


def test_the_operator_has_arrow_use_the_allocator_that_gives_memory_back(tmp_path):
    command = [sys.executable, "-c", ARROW_POOL, "operator", "--config", tmp_path / "absent.yaml"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "system\n"


def test_a_call_that_hangs_does_not_hold_up_an_exit():
    assert subprocess.run([sys.executable, "-c", HUNG_CALL]).returncode == 0


def test_no_part_of_the_operator_reads_the_wall_clock_itself():
    folders = (Path(package.__file__).parent for package in (trimtab.operator, trimtab.remote))
    files = [path for folder in folders for path in folder.rglob("*.py")]
    readers = [path.name for path in files if re.search(r"time\.time\(|datetime\.now\(", path.read_text())]
    assert readers == ["issuing.py"]  # which the chart's Job runs, and the operator does not
