"""The simulator's kernel. Start with `loop.py`."""
