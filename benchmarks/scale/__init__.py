"""The real operator process against a generated cluster of the largest size that Kubernetes supports."""
