"""When a waiting job will start.

`features.describe` turns a `snapshot` of the queue into rows, `training.train` turns past rows into a model,
`models.predict` gives a median and a p90, and a `calibration.Calibrator` keeps the two honest.
"""
