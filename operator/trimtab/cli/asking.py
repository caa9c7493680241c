"""What the commands that ask the operator have in common."""

from typing import Annotated

import typer

Server = Annotated[
    str | None, typer.Option(help="The https address of the operator's API. By default it is looked up.")
]
EveryNamespace = Annotated[str | None, typer.Option("--namespace", "-n", help="By default, all.")]


def print_listing(heads: list[str], rows: list[list[str]]) -> None:
    """As kubectl lists objects: plain columns that never wrap."""
    cells = [["".join(filter(str.isprintable, cell)) for cell in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print()
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
