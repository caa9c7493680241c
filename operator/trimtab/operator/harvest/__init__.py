"""Jobs that run on idle nodes, and yield to their owners."""
