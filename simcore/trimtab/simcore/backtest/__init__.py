"""Forecast each job of a history from what was known at its submission. `running.py` tells the story."""
