"""The queue planner. Start with `disciplines.py`; `snapshot.py` is the way in from plain Python."""
