"""The live driver: watches a cluster, learns from its usage and advises kube-scheduler."""
