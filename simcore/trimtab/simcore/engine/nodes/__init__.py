"""What really happens on the nodes, and what a policy is told of it."""
