"""The settings for batch work on idle interactive machines."""

from pydantic import Field

from trimtab.scoring.document import Document, Number


class Harvest(Document):
    """Running Jobs that opt in on nodes whose other pods are idle, and yielding when those wake."""

    enabled: bool = False
    """Whether such Jobs may use the room that idle pods have requested."""
    idle_seconds: Number = Field(default=900, ge=0, le=86400)
    """How long a node's other pods must have been idle."""
    forecast: bool = True
    """Prefer the nodes whose TaskVectors say that they will stay idle."""
