"""Accounting logs of batch systems. Each reader gives a whole `JobLog`; `cleaning` makes a trace of it."""
