"""The trace folder: tables of nodes, pods and usage, and an optional manifest."""

from trimtab.simcore.traces.folder.reading import read_folder
from trimtab.simcore.traces.folder.writing import write_folder

__all__ = ["read_folder", "write_folder"]
