"""Models of how long things will take."""
