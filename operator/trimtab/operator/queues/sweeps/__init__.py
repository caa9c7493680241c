"""Runs single tasks of a sweep in holes.

The Job is resumed whole, the webhook gates its pods, and the leader lifts a gate for each task that the plan
starts. Lowering `parallelism` would stop running pods, and a gate in the template would outlive Trimtab.
"""
