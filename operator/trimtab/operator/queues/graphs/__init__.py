"""Jobs that run after other Jobs."""
