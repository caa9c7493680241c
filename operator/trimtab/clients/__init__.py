"""What runs on a user's machine and talks to a cluster. The operator imports none of it."""
