"""Replay a recorded history, forecast each job from what was known at its submission, and score the result."""
