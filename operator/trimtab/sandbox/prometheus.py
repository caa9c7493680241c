"""A real Prometheus on loopback, which scrapes the simulated nodes and accepts a past."""

import yaml

from trimtab.sandbox.binaries import find_binary
from trimtab.sandbox.processes import LOOPBACK, ProcessGroup, answers, free_port


class Prometheus:
    """Starts at once and ends with `processes`. Its data survives `stop` and `start`.

    `target` is an exporter's host and port. The first scrape comes about five seconds after a start.
    """

    def __init__(
        self, processes: ProcessGroup, target: str | None, scrape_interval_s: float = 1, *flags: str
    ) -> None:
        port = free_port()
        self.url = f"http://{LOOPBACK}:{port}"
        name = f"prometheus-{port}"
        job = {
            "job_name": "cadvisor",
            "scrape_interval": f"{round(scrape_interval_s * 1000)}ms",
            "static_configs": [{"targets": [target]}],
        }
        config = processes.folder / f"{name}.yaml"
        config.write_text(yaml.safe_dump({"scrape_configs": [job] if target else []}))
        command = [
            str(find_binary("prometheus")),
            f"--config.file={config}",
            f"--storage.tsdb.path={processes.folder / name}",
            f"--web.listen-address={LOOPBACK}:{port}",
            "--web.enable-remote-write-receiver",
            # One long block: nothing is compacted, and half its length of history is accepted at any time.
            "--storage.tsdb.min-block-duration=100d",
            "--storage.tsdb.max-block-duration=100d",
            "--storage.tsdb.retention.time=1y",
            *flags,
        ]
        self.process = processes.start(name, command, ready=self._ready)

    def stop(self) -> None:
        self.process.stop()

    def start(self) -> None:
        self.process.start()
        self.process.wait_until(self._ready)

    def _ready(self) -> bool:
        return answers(f"{self.url}/-/ready")
