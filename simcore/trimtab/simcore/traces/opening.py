"""Open whatever the user points at. To add a format, add a row to `FORMATS`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from trimtab.scoring.errors import InputError
from trimtab.simcore.traces import alibaba, dump, generators
from trimtab.simcore.traces.cutting import with_nodes
from trimtab.simcore.traces.folder import layout, read_folder
from trimtab.simcore.traces.logs import swf
from trimtab.simcore.traces.logs.options import LogOptions
from trimtab.simcore.traces.model import Trace
from trimtab.simcore.traces.sniffing import Source


class Format(NamedTuple):
    description: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source, LogOptions], Trace]


def _is_trace_folder(source: Source) -> bool:
    return source.path.is_dir() and any(
        layout.table_files(source.path, table) for table in ("nodes", "pods", "usage")
    )


def _is_alibaba(source: Source) -> bool:
    """Its files may be named like a trace folder's, but none holds usage."""
    has_usage = source.path.is_dir() and layout.table_files(source.path, "usage")
    return not has_usage and alibaba.recognises(source)


FORMATS = (  # the first that recognises a path reads it
    Format("a log in the Standard Workload Format", swf.recognises, lambda s, o: swf.read_swf(s.path, o)),
    Format("the Alibaba GPU trace", _is_alibaba, lambda s, _: alibaba.read_alibaba(s)),
    Format("a folder of nodes, pods and usage tables", _is_trace_folder, lambda s, _: read_folder(s.path)),
    Format(
        "the output of kubectl get pods,nodes -A -o json", dump.recognises, lambda s, _: dump.read_dump(s)
    ),
)


def open_trace(
    spec: str | Path = generators.DEFAULT, nodes: int | None = None, options: LogOptions | None = None
) -> Trace:
    """A file, a folder or a generator such as generated:batch. `nodes` shrinks the cluster to that many."""
    options = options or LogOptions()
    is_generated = str(spec).startswith(generators.PREFIX)
    trace = generators.generate(str(spec)) if is_generated else _read(Path(spec), options)
    if trace.log is None and options != LogOptions():
        raise InputError(
            f"{spec}: --processors, --fields, --default-estimate and --exact-estimates "
            "are only for SWF logs and sacct output"
        )
    return trace if nodes is None else with_nodes(trace, nodes)


def _read(path: Path, options: LogOptions) -> Trace:
    source = Source(path)
    try:
        path.stat()
        for known in FORMATS:
            if known.recognises(source):
                return known.read(source, options)
    except OSError as error:
        raise InputError(f"{error.filename or path}: cannot be read: {error.strerror}") from None
    choices = "; ".join(known.description for known in FORMATS)
    raise InputError(
        f"{path}: is not a trace. Give one of: {choices}; a generator such as {generators.DEFAULT}"
    )
