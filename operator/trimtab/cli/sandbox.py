"""`trimtab sandbox`: a cluster to try Trimtab on."""

import shlex
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.scoring.errors import TrimtabError

if TYPE_CHECKING:
    from trimtab.sandbox.sandbox import Sandbox


def sandbox(
    trace: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A trace folder to play, in place of the built-in one.")
    ] = None,
    clusters: Annotated[
        int, typer.Option(min=1, max=4, help="Further clusters start without nodes, for `trimtab submit`.")
    ] = 1,
) -> None:
    """Run a real control plane with Trimtab and simulated nodes, until Ctrl-C."""
    if not find_spec("cramjam"):
        raise TrimtabError("the sandbox needs trimtab[sandbox]: in a clone, run pip install '.[sandbox]'")
    from trimtab.sandbox.binaries import find_binary
    from trimtab.sandbox.session import run_session
    from trimtab.simcore.traces.folder import read_folder
    from trimtab.simcore.traces.synthetic import generate_services

    played = read_folder(trace) if trace else generate_services(0)
    for note in played.notes:
        typer.echo(f"Note: {note}", err=True)
    kubectl = find_binary("kubectl")
    with suppress(KeyboardInterrupt):
        run_session(
            played, lambda step: typer.echo(step, err=True), lambda ready: _advise(ready, kubectl), clusters
        )
    typer.echo("The sandbox has been removed.", err=True)


def _advise(clusters: list["Sandbox"], kubectl_path: Path) -> None:
    from trimtab.sandbox.control_plane import context_name, join_kubeconfigs

    ready, kubectl = clusters[0], shlex.quote(str(kubectl_path))
    kubeconfig = (
        join_kubeconfigs([each.control_plane for each in clusters]) if clusters[1:] else ready.kubeconfig
    )
    others = "".join(
        f"The context {context_name(number)} has no nodes yet, and logs in {each.processes.folder}.\n"
        for number, each in enumerate(clusters[1:], start=1)
    )
    typer.echo(
        f"""
The sandbox is ready, with {len(ready.nodes.names)} simulated nodes. In another terminal:

  export KUBECONFIG={shlex.quote(str(kubeconfig))}
  {kubectl} get pods --output wide
  {kubectl} get workloadprofiles
  {kubectl} run mine --image=any --overrides='{{"spec": {{"schedulerName": "trimtab"}}}}'

Prometheus is at {ready.prometheus.url}, and the logs are in {ready.processes.folder}.
{others}Press Ctrl-C to stop and remove it all."""
    )
