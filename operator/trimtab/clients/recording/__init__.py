"""Turns what Prometheus remembers of a cluster into a trace folder. `recorder.py` tells the whole story."""
