"""Find Trimtab's chart and run Helm on it."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from trimtab.sandbox.api import Manifest
from trimtab.sandbox.binaries import find_binary
from trimtab.sandbox.processes import child_environment
from trimtab.scoring.errors import TrimtabError


def chart_folder() -> Path:
    """Return the chart: a wheel carries it in this package, and a checkout has it under `deploy`."""
    package = Path(__file__).resolve().parent
    shipped = package / "chart"
    return shipped if shipped.is_dir() else package.parents[2] / "deploy" / "helm" / "trimtab"


def run_helm(*arguments: str | Path, values: Sequence[Manifest] = (), kubeconfig: Path | None = None) -> str:
    """Run Helm and return what it printed. Later `values` override earlier ones, key by key."""
    command = [find_binary("helm"), *arguments]
    with tempfile.TemporaryDirectory(prefix="trimtab-helm-") as home:
        for index, layer in enumerate(values):
            layer_file = Path(home, f"values-{index}.yaml")
            layer_file.write_text(yaml.safe_dump(layer))
            command += ["--values", layer_file]
        # The user's own cluster, plugins and caches stay out of it.
        own = {f"HELM_{kind}_HOME": home for kind in ("CACHE", "CONFIG", "DATA")}
        own |= {"KUBECONFIG": str(kubeconfig or os.devnull), "KUBECACHEDIR": home}
        done = subprocess.run(command, env=child_environment(own), capture_output=True, text=True)
    if done.returncode:
        raise TrimtabError(f"helm {arguments[0]} failed: {done.stderr.strip() or done.stdout.strip()}")
    return done.stdout
