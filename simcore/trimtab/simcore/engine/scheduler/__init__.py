"""kube-scheduler and its peers, for pods that no queue holds. Start with `placing.py`."""
