"""Recorded and generated workloads, as arrays that a simulator can run."""
