"""Tells each pending pod and queued Job when it will start. Begin at `forecaster.py`."""
