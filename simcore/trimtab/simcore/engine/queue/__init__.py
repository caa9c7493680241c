"""Feeds the planner with the jobs of a trace. Start with `admission.py`."""
