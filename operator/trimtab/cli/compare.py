"""`trimtab compare`: several policies on the same seeds."""

from typing import Annotated

import typer

from trimtab.cli import offline, options
from trimtab.scoring.errors import InputError


@options.with_groups
def compare(
    trace: options.TraceSpec = options.DEFAULT_TRACE,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE", help="Repeat it; the first is the baseline.", show_default="stock, default"
        ),
    ] = None,
    seeds: options.Seeds = 5,
    warmup: options.Warmup = 0,
    report: options.Report = None,
    as_json: options.AsJson = False,
    *,
    running: options.Running,
    sizing: options.Sizing,
    reading: options.Reading,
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
    opened = offline.opened(trace, reading, sizing)
    with offline.simulating() as progress:
        comparison = api.compare(
            opened,
            policies,
            seeds,
            warmup,
            keep_runs=bool(report),
            workers=running.where,
            progress=progress,
        )
    if report:
        from trimtab.simcore.report import write_comparison_report

        write_comparison_report(report, comparison)
    if as_json:
        results.print_json({"trace": trace, **results.comparison_json(comparison)})
    else:
        results.print_comparison(comparison)
