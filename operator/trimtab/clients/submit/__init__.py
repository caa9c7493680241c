"""The submitter: it queues a Job in several clusters, and lets one of them run it."""
