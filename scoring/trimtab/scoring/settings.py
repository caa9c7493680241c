"""The Policy as one record, which is how kernels read it."""

from trimtab.scoring.jit import Record, record_of
from trimtab.scoring.policy import Policy


def settings_of(policy: Policy) -> Record:
    return record_of(
        load_limit=policy.placement.load_limit,
        cosine_weight=policy.placement.cosine_weight,
        crowding_weight=policy.placement.crowding_weight,
        sample_pods=policy.placement.sample_pods,
        interval_s=policy.usage.interval_seconds,
        max_age_s=policy.usage.max_age_seconds,
        settle_s=policy.usage.settle_seconds,
    )
