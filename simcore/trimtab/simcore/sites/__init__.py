"""Several job logs as sites that share work by Multiple Simultaneous Requests (Subramani et al., 2002)."""
