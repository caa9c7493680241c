"""The commands that run the operator, reset what it has learned, or free what it holds."""

import os
from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli.asking import Context, EveryNamespace
from trimtab.scoring.errors import TrimtabError
from trimtab.scoring.wording import counted, printable


def operator(
    config: Annotated[Path, typer.Option(help="The configuration file that the chart renders.")],
) -> None:
    """Run one replica of the operator and its scheduler extender."""
    # Arrow reads this as it loads. Its own allocator keeps more memory with each save of the history.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from trimtab.files.yaml_files import read_yaml
    from trimtab.operator.main import run
    from trimtab.operator.runtime.config import OperatorConfig

    run(OperatorConfig.parse(read_yaml(config) or {}, str(config)))


def reset(
    workload: Annotated[
        str, typer.Argument(help="The workload, as `kubectl get workloadprofiles` lists it.")
    ],
    namespace: Annotated[str, typer.Option("--namespace", "-n")] = "default",
    context: Context = None,
) -> None:
    """Forget what was learned about a workload, so that it is measured afresh."""
    from trimtab.operator.placement.profiles.document import path_of
    from trimtab.remote.client import Api

    Api.connect(context).call("DELETE", path_of((namespace, workload)))
    print(f"Forgot the profile of {namespace}/{workload}.")


def release(
    namespace: EveryNamespace = None,
    remove_webhook: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="For an uninstall: delete this webhook first, and wait while pods bind."
        ),
    ] = None,
    context: Context = None,
) -> None:
    """Free the pods and Jobs that Trimtab holds, and name any that must stay. This needs no operator."""
    from trimtab.operator.uninstall import PatientApi, Release

    released = Release(PatientApi.connect(context), namespace)
    if remove_webhook:
        released.remove_webhook(remove_webhook)
    released.free()
    unbound = released.drain() if remove_webhook else 0
    print(f"Released {counted(len(released.pods), 'pod')}.")
    if released.jobs:
        print(f"Released {counted(released.jobs, 'Job')}.")
    for job, why in released.left:
        print(printable(f"Left {job.metadata.namespace}/{job.metadata.name} suspended. {why}"))
    if unbound:
        print(f"{counted(unbound, 'pod')} found no node in time, and will need another schedulerName.")
    if errors := released.errors:
        raise TrimtabError(f"{len(errors):,} pods or Jobs are still held, the first because of {errors[0]}")
