"""Queues: which Jobs are held, the plan for each pool, and the writes that carry it out."""
