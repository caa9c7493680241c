"""Batch work on idle machines. Start with `harvesting.py`."""
