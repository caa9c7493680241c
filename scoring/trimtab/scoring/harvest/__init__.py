"""Batch work on idle machines. Owners are the pods that were there for their own sake; guests harvest."""
