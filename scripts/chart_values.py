"""The reference of the chart's values, from the comments in values.yaml."""

import json
import re
from collections.abc import Iterator
from functools import reduce
from operator import getitem

import yaml

from trimtab.sandbox.helm import chart_folder

_INTRODUCTION = """\
<!-- Written by `make generate`. Edit the chart's values.yaml, not this file. -->
# Chart values

An unknown key or a wrong type stops the install. `policy` takes the keys of [the Policy](policy.md).

| Key | Default | Meaning |
| --- | --- | --- |
"""


def values_page() -> str:
    text = (chart_folder() / "values.yaml").read_text()
    values = yaml.safe_load(text)
    return _INTRODUCTION + "".join(
        f"| `{'.'.join(path)}` | `{json.dumps(reduce(getitem, path, values))}` | {meaning} |\n"
        for path, meaning in commented_keys(text)
    )


def commented_keys(text: str) -> Iterator[tuple[list[str], str]]:
    """Each key that has a comment right above it, as a path."""
    path: list[str] = []
    comment: list[str] = []
    for line in text.splitlines():
        if line.lstrip().startswith("#"):
            comment.append(line.lstrip(" #"))
            continue
        if key := re.match(r"( *)(\w+):", line):
            path = [*path[: len(key[1]) // 2], key[2]]
            if comment:
                yield path, " ".join(comment)
        comment = []
