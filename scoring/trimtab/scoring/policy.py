"""The Policy: every setting that changes a decision. The operator and the simulator read the same one."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from trimtab.scoring.document import Document
from trimtab.scoring.resources import parse_quantity


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _quantity(value: Any) -> Any:
    return parse_quantity(value) if isinstance(value, str) else _number(value)


Number = Annotated[float, BeforeValidator(_number)]
Count = Annotated[int, BeforeValidator(_number)]
Quantity = Annotated[
    float, Field(gt=0), BeforeValidator(_quantity), WithJsonSchema({"x-kubernetes-int-or-string": True})
]


class Placement(Document):
    """How nodes are ranked for a pod."""

    load_limit: Number = Field(default=1.0, ge=0.1, le=2)
    """The share of a node's capacity, on any axis, that expected load should stay under."""
    cosine_weight: Number = Field(default=0.5, ge=0, le=100)
    """How much the match with a node's unused vector counts beside the risk of overload."""
    sample_pods: Count = Field(default=5, ge=1, le=1000)
    """Pods to measure before a profile fully replaces requests. Ten minutes of one pod count as another."""


class Usage(Document):
    """How measurements are taken and how long they hold."""

    interval_seconds: Number = Field(default=60, ge=0.1, le=3600)
    """Time between readings."""
    max_age_seconds: Number = Field(default=300, ge=1, le=86400)
    """A node whose last reading is older than this is judged by requests."""
    settle_seconds: Number = Field(default=60, ge=0, le=3600)
    """A pod younger than this is charged its expected usage, even if a reading shows less."""


class Capacity(Document):
    """What a node can carry where Kubernetes declares nothing. Node annotations come first."""

    disk: Quantity = 250e6
    """Bytes per second, read and written together."""
    network: Quantity = 1250e6
    """Bytes per second, received and sent together."""


class Policy(Document):
    """How Trimtab schedules."""

    mode: Literal["active", "shadow"] = "active"
    """In `shadow`, Trimtab scores and records but changes nothing."""
    placement: Placement = Placement()
    usage: Usage = Usage()
    capacity: Capacity = Capacity()
