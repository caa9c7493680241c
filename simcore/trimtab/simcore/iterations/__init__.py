"""Iterative jobs offline: replaying a log of one, and counting iterations on a sample of the input."""
