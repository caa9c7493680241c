import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
HEAVY = {
    "aiohttp",
    "kopf",
    "kubernetes",
    "numba",
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "river",
    "sklearn",
}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_no_init_file_hides_a_part_of_trimtab_or_the_standard_operator_module():
    assert not (ROOT / "operator" / "__init__.py").exists()
    assert list(ROOT.glob("*/trimtab/__init__.py")) == []


def test_help_imports_no_heavy_library():
    done = run(sys.executable, "-X", "importtime", "-m", "trimtab", "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "demo" in done.stdout and "typer" in imported
    assert imported & HEAVY == set()


@pytest.mark.e2e
def test_the_wheel_runs_the_demo_outside_the_checkout_and_trimtab_wins(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    # A plain path lends the dependencies, but not the editable install, whose own .pth file stays unread.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    outside = {
        "cwd": tmp_path,
        "env": {key: value for key, value in os.environ.items() if key != "PYTHONPATH"},
    }
    # An editable install also leaves a copy of the chart in the lent path, so the namespace has two parts.
    parts = "cli, clients, operator, sandbox, scoring, simcore"
    script = (
        f"from trimtab import {parts}; from trimtab.sandbox.helm import chart_folder\n"
        f"print(chart_folder(), *(part.__file__ for part in ({parts})), sep='\\n')"
    )
    found = run(python, "-c", script, **outside).stdout.splitlines()
    assert len(found) == 7 and all(Path(path).is_relative_to(packages.resolve()) for path in found)

    printed = run(home / "bin" / "trimtab", "demo", timeout=400, **outside).stdout

    stock, trimtab = map(float, re.search(r"stock ([\d.]+)%, Trimtab ([\d.]+)%", printed).groups())
    assert trimtab < stock
    assert len(re.findall(r"node-\d\d ", printed)) == 10
    assert "fitted no node" not in printed
