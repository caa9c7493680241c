"""What a user may have to tell about a log, because the log does not."""

from typing import NamedTuple


class LogOptions(NamedTuple):
    processors: int | None = None  # the size of the machine, in place of the log's own
    fields: tuple[str, ...] = ()  # the columns of sacct output that has no header
    default_estimate_s: float | None = None  # the time limit of jobs that declare none
    exact_estimates: bool = False  # tell the policy every job's true run time
