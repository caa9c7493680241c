"""The event loop in `loop.py`, the arrays that it works on, and a folder for each part that it plays."""
