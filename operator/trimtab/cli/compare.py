"""`trimtab compare`: several policies on the same seeds."""

from typing import Annotated

import typer

from trimtab.cli import offline
from trimtab.scoring.errors import InputError


def compare(
    trace: offline.TraceSpec = offline.DEFAULT_TRACE,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE", help="Repeat it; the first is the baseline.", show_default="stock, default"
        ),
    ] = None,
    seeds: offline.Seeds = 5,
    warmup: offline.Warmup = 0,
    nodes: offline.NodeCount = None,
    report: offline.Report = None,
    as_json: offline.AsJson = False,
    workers: offline.Processes = None,
    dask: offline.Dask = None,
    processors: offline.Processors = None,
    fields: offline.Fields = "",
    default_estimate: offline.DefaultEstimate = "",
    exact_estimates: offline.ExactEstimates = False,
) -> None:
    """Compare policies on one trace, with confidence intervals over seeds."""
    from trimtab.cli import results
    from trimtab.simcore import api

    names = policy or ["stock", "default"]
    policies = {
        f"{name} ({index + 1})" if name in names[:index] else name: api.load_policy(name)
        for index, name in enumerate(names)
    }
    if len(policies) < 2:
        raise InputError("give --policy at least twice, as in --policy stock --policy default")
    offline.check_outputs(report=report, trace=trace)
    opened = offline.opened(trace, nodes, processors, fields, default_estimate, exact_estimates)
    with offline.simulating() as progress:
        comparison = api.compare(
            opened,
            policies,
            seeds,
            warmup,
            keep_runs=bool(report),
            workers=dask or workers,
            progress=progress,
        )
    if report:
        from trimtab.simcore.report import write_comparison_report

        write_comparison_report(report, comparison)
    if as_json:
        results.print_json({"trace": trace, **results.comparison_json(comparison)})
    else:
        results.print_comparison(comparison)
