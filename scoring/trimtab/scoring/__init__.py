"""Decisions: arrays in, arrays out. No I/O, no clock and no Kubernetes."""
