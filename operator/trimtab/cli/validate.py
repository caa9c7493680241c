"""`trimtab validate`: a verdict on a change of policy, for CI."""

from typing import Annotated

import typer

from trimtab.cli import offline


def validate(
    current: Annotated[str, typer.Option(metavar="NAME|FILE", help="The policy in use.")],
    candidate: Annotated[str, typer.Option(metavar="NAME|FILE", help="The policy to replace it.")],
    trace: offline.TraceSpec = offline.DEFAULT_TRACE,
    limit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRIC=LIMIT",
            help="How much worse a metric may get: 5% of its current value, an amount such as 30, or off.",
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail a worsening that may be noise.")
    ] = False,
    seeds: offline.Seeds = 10,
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
    """Judge whether a change of policy is safe on a trace. Exits 1 if a metric regresses."""
    from trimtab.cli import results
    from trimtab.simcore import api

    offline.check_outputs(report=report, trace=trace)
    limits = offline.pairs_of("--limit", limit)
    old, new = api.load_policy(current), api.load_policy(candidate)
    opened = offline.opened(trace, nodes, processors, fields, default_estimate, exact_estimates)
    with offline.simulating() as progress:
        verdict = api.validate(
            opened,
            old,
            new,
            seeds,
            warmup,
            limits=limits,
            strict=strict,
            keep_runs=bool(report),
            workers=dask or workers,
            progress=progress,
        )
    if report:
        from trimtab.simcore.report import write_comparison_report

        write_comparison_report(report, verdict.comparison, verdict)
    if as_json:
        results.print_json({"trace": trace, **results.verdict_json(verdict)})
    else:
        results.print_verdict(verdict)
    raise typer.Exit(0 if verdict.passed else 1)
