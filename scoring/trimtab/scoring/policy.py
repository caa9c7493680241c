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

    scorer: Literal["trimtab", "stock", "trimaran-tlp", "trimaran-lvrb", "koordinator"] = "trimtab"
    """`stock` leaves the choice to kube-scheduler. The other schedulers exist only in the simulator."""
    load_limit: Number = Field(default=1.0, ge=0.1, le=2)
    """The share of a node's capacity, on any axis, that expected load should stay under."""
    cosine_weight: Number = Field(default=2, ge=0, le=100)
    """How much the match with a node's unused vector counts beside the risk of overload."""
    crowding_weight: Number = Field(default=0.05, ge=0, le=10)
    """The cost of using up a node's unrequested room, which busier pods may need, beside that risk."""
    sample_pods: Count = Field(default=5, ge=1, le=1000)
    """Pods to measure before a profile fully replaces requests. Ten minutes of one pod count as another."""


class Overload(Document):
    """When a node counts as overloaded. Pressure conditions, kubelet evictions and OOM kills count too."""

    use_threshold: Number = Field(default=0.95, ge=0.1, le=1)
    """A share of capacity, on any axis."""
    stall_threshold: Number = Field(default=0.1, ge=0.001, le=1)
    """A share of time in which some task waits for the axis, as pressure stall information reports it."""
    sustain_seconds: Number = Field(default=30, ge=0, le=3600)
    """How long a node must stay above either threshold."""
    cool_off_seconds: Number = Field(default=600, ge=0, le=86400)
    """For this long afterwards, pods that rely on the overloaded axis are steered away."""


class Classifier(Document):
    """The Naive Bayes model that learns which placements overload a node although they seem to fit."""

    enabled: bool = True
    """Whether it learns and scores."""
    weight: Number = Field(default=0.3, ge=0, le=10)
    """What a certain overload costs beside the risk from load, once the model has earned full trust."""
    trial_seconds: Number = Field(default=240, ge=1, le=86400)
    """A placement is healthy if its node is not overloaded within this time."""
    memory_hours: Number = Field(default=72, ge=0.01, le=8760)
    """How long a node's weakness, or a bad pairing, is held against it."""
    explore_every: Count = Field(default=100, ge=2, le=1_000_000)
    """One pod in so many is placed without the model, so that it can find out that it is wrong."""


class Deferral(Document):
    """Holding batch pods behind a scheduling gate. Autoscalers cannot see one, so this suits fixed pools."""

    enabled: bool = False
    """Whether batch pods wait until a node has room for their real usage. Services never do."""
    load_limit: Number = Field(default=1.15, ge=0.1, le=3)
    """The share of capacity that a node's load may reach with the pod. For memory it is at most 1."""
    deviations: Number = Field(default=1, ge=0, le=10)
    """How many standard deviations of that load must fit under the limit too."""
    max_wait_seconds: Number = Field(default=86400, ge=1, le=2_592_000)
    """A pod that has waited this long is released, room or not."""
    max_first_in_line_seconds: Number = Field(default=1800, ge=1, le=2_592_000)
    """So is one that has been the oldest for this long, which stops smaller pods from starving it."""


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


class Baseline(Document):
    """Settings of the schedulers that the simulator compares Trimtab with. The defaults are their own."""

    target_cpu_percent: Number = Field(default=40, ge=1, le=99)
    """`trimaran-tlp` packs nodes up to this."""
    risk_margin: Number = Field(default=1, ge=0, le=100)
    """`trimaran-lvrb` multiplies a node's deviation by this."""
    risk_sensitivity: Number = Field(default=1, ge=0.1, le=10)
    """`trimaran-lvrb` takes this root of a node's deviation."""
    cpu_threshold_percent: Number = Field(default=65, ge=1, le=1000)
    """`koordinator` refuses a node above this."""
    memory_threshold_percent: Number = Field(default=95, ge=1, le=1000)
    """`koordinator` refuses a node above this."""
    load_aware_weight: Count = Field(default=1, ge=1, le=100)
    """The weight of `koordinator` beside the stock scorers."""
    learned_estimates: bool = False
    """Give `koordinator` Trimtab's profiles in place of its fixed shares of the request."""
    right_size_requests: bool = False
    """Replace each request by the workload's learned 90th percentile plus 15%, as an autoscaler would."""


class Simulation(Document):
    """What the simulator assumes about the cluster around Trimtab. The operator ignores it."""

    metrics_delay_seconds: Number = Field(default=30, ge=0, le=900)
    """The age of a reading when it arrives."""
    percentage_of_nodes_to_score: Count = Field(default=0, ge=0, le=100)
    """As in kube-scheduler, where 0 lets the size of the cluster decide."""
    balanced_allocation: Literal["level", "improvement"] = "level"
    """kube-scheduler 1.34 scores a node's balance with the pod. Later ones score the change in it."""


class Policy(Document):
    """How Trimtab schedules."""

    mode: Literal["active", "shadow"] = "active"
    """In `shadow`, Trimtab scores and records but changes nothing."""
    placement: Placement = Placement()
    overload: Overload = Overload()
    classifier: Classifier = Classifier()
    deferral: Deferral = Deferral()
    usage: Usage = Usage()
    capacity: Capacity = Capacity()
    baseline: Baseline = Baseline()
    simulation: Simulation = Simulation()

    @property
    def steers(self) -> bool:
        """Whether Trimtab's ranks reach kube-scheduler."""
        return self.mode == "active" and self.placement.scorer == "trimtab"

    @property
    def defers(self) -> bool:
        return self.steers and self.deferral.enabled
