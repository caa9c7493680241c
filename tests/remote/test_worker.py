import operator
import os
import signal
import subprocess
import sys
import time
from multiprocessing import active_children
from pathlib import Path

import pytest

from trimtab.remote.client import ApiError
from trimtab.remote.worker import Worker, WorkerError
from trimtab.sandbox.processes import wait_for

ORPHANING = """
import os, signal
from trimtab.remote.worker import Worker
print(Worker("nothing").call(os.getpid), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def worker():
    yield (made := Worker("tests", niceness=0))
    made.stop()


def test_work_runs_in_one_other_process_and_its_errors_come_back(worker):
    assert os.getpid() != worker.call(os.getpid) == worker.call(os.getpid)
    with pytest.raises(ZeroDivisionError):
        worker.call(operator.truediv, 1, 0)
    assert worker.call(ApiError, "gone", 410).status == 410


def test_iterators_take_turns_and_keep_their_empty_items(worker):
    pairs = zip(worker.iterate(iter, [0, None, []]), worker.iterate(iter, "abc"), strict=True)
    assert list(pairs) == [(0, "a"), (None, "b"), ([], "c")]


def test_a_worker_that_dies_fails_what_it_was_doing_and_starts_again(worker):
    first, items = worker.call(os.getpid), worker.iterate(iter, range(100))
    assert next(items) == 0
    os.kill(first, signal.SIGKILL)
    with pytest.raises(WorkerError, match="the process for tests ended"):
        list(items)
    assert worker.call(os.getpid) != first


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="it reads /proc")
def test_a_worker_ends_when_its_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", ORPHANING], stdout=subprocess.PIPE) as parent:
        command_line = Path(f"/proc/{int(parent.stdout.readline())}/cmdline")

    def has_ended():
        try:
            return not command_line.read_bytes()  # which is empty until it is reaped
        except OSError:
            return True

    assert wait_for(has_ended, "the worker to end", 60)


def test_an_idle_worker_ends_but_never_in_the_middle_of_its_work():
    worker = Worker("tests", niceness=0, idle_s=0.05)
    try:
        items = worker.iterate(iter, "abc")
        assert next(items) == "a"
        first = worker.call(os.getpid)
        worker.call(time.sleep, 0.3)
        assert worker.call(os.getpid) == first
        assert list(items) == ["b", "c"]
        wait_for(lambda: first not in [child.pid for child in active_children()], "the worker to end", 60)
        assert worker.call(os.getpid) != first
    finally:
        worker.stop()


def test_work_is_repeated_after_a_death_but_only_once(worker):
    first = worker.call(os.getpid)
    os.kill(first, signal.SIGKILL)
    assert worker.call_with_retry(os.getpid) != first
    with pytest.raises(WorkerError):
        worker.call_with_retry(os._exit, 1)
