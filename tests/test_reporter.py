import json
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

from trimtab import reporter
from trimtab.reporter import Reporter
from trimtab.scoring.forecast.iterations.reports import Report


@pytest.fixture
def server(monkeypatch, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            served.requests.append((self.path, self.headers["Authorization"], body))
            served.asked.set()
            served.may_answer.wait(10)
            self.send_response(served.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    served = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    served.requests, served.status = [], 200
    served.asked, served.may_answer = threading.Event(), threading.Event()
    served.may_answer.set()
    threading.Thread(target=served.serve_forever, args=(0.01,)).start()
    (tmp_path / "token").write_text("secret\n")
    monkeypatch.setenv("TRIMTAB_URL", f"http://127.0.0.1:{served.server_port}/")
    monkeypatch.setenv("TRIMTAB_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setattr(reporter, "_EXIT_WAIT_S", 10)
    yield served
    served.may_answer.set()
    served.shutdown()
    served.server_close()


def test_quick_iterations_go_as_one_report_that_the_forecaster_reads(server):
    progress = Reporter(total=9, start=4, parallelism=2)
    progress.step(0.5)
    progress.step(0.25, active=7, loss=float("nan"), name="text")
    progress.close()
    path, authorization, body = server.requests[-1]
    report = msgspec.json.decode(body, type=Report)
    assert (path, authorization) == ("/v1/progress", "Bearer secret")
    assert (report.iteration, report.total, report.residual) == (6, 9, 0.25)
    assert report.metrics.keys() - {"rss_bytes", "io_wait_s"} == {"cpu_s", "active", "parallelism"}


def test_the_job_runs_on_while_the_server_hangs(server, monkeypatch):
    monkeypatch.setattr(reporter, "SEND_EVERY_S", 0.01)
    server.may_answer.clear()
    progress = Reporter()
    progress.step()
    assert server.asked.wait(10)
    for _ in range(99):
        progress.step()
    assert len(server.requests) == 1
    server.may_answer.set()
    progress.close()
    assert json.loads(server.requests[-1][2])["iteration"] == 100


@pytest.mark.parametrize("status", [302, 403, 500])
def test_a_refusal_or_an_unwritable_log_is_only_a_warning(server, status, tmp_path, caplog):
    server.status = status
    progress = Reporter(log=tmp_path)
    progress.step(object())
    progress.close()
    assert f"HTTP {status}" in caplog.text and "could not write its log" in caplog.text
    assert len(server.requests) == 1


def test_without_a_url_or_log_it_does_nothing(monkeypatch):
    monkeypatch.delenv("TRIMTAB_URL", raising=False)
    threads = threading.active_count()
    Reporter(total="many").step()
    assert threading.active_count() == threads


def test_a_copy_needs_only_the_standard_library_and_appends_after_a_restart(tmp_path):
    shutil.copy(reporter.__file__, tmp_path)
    for start in (0, 1):
        job = f"from reporter import Reporter; Reporter(start={start}, log='log.csv').step()"
        subprocess.run([sys.executable, "-S", "-c", job], cwd=tmp_path, env={}, check=True)
    lines = (tmp_path / "log.csv").read_text().splitlines()
    assert [line.split(",")[0] for line in lines] == ["iteration", "1", "2"]
