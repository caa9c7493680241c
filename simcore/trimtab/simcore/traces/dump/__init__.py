"""What `kubectl get pods,nodes` prints as JSON or YAML: one moment of a cluster, without usage."""

from trimtab.simcore.traces.dump.decoding import recognises
from trimtab.simcore.traces.dump.replay import read_dump

__all__ = ["read_dump", "recognises"]
