"""`trimtab validate`: a verdict on a change of policy, for CI."""

from typing import Annotated

import typer

from trimtab.cli import offline, options


@options.with_groups
def validate(
    current: Annotated[str, typer.Option(metavar="NAME|FILE", help="The policy in use.")],
    candidate: Annotated[str, typer.Option(metavar="NAME|FILE", help="The policy to replace it.")],
    trace: options.TraceSpec = options.DEFAULT_TRACE,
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
    seeds: options.Seeds = 10,
    warmup: options.Warmup = 0,
    report: options.Report = None,
    as_json: options.AsJson = False,
    *,
    running: options.Running,
    sizing: options.Sizing,
    reading: options.Reading,
) -> None:
    """Judge whether a change of policy is safe on a trace. Exits 1 if a metric regresses."""
    from trimtab.cli import results
    from trimtab.simcore import api

    offline.check_outputs(report=report, trace=trace)
    limits = offline.pairs_of("--limit", limit)
    old, new = api.load_policy(current), api.load_policy(candidate)
    opened = offline.opened(trace, reading, sizing)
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
            workers=running.where,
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
