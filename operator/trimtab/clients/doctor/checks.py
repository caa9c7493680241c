"""The outcome of one check."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from trimtab.scoring.errors import TrimtabError

Status: TypeAlias = Literal["ok", "warning", "blocked", "skipped"]


class Check(NamedTuple):
    name: str
    status: Status
    text: str


def failed(name: str, status: Status, error: TrimtabError, what: str = "") -> Check:
    return Check(name, status, f"could not check {what}: {error}" if what else f"could not check: {error}")


def attempt(name: str, checks: Callable[[], list[Check]], what: str = "") -> list[Check]:
    try:
        return checks()
    except TrimtabError as error:
        return [failed(name, "skipped", error, what)]
