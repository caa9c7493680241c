"""k-means for a fixed number of iterations: python kmeans.py [POINTS]"""

import sys
from itertools import islice

from trimtab.reporter import Reporter
from trimtab.simcore.iterations.algorithms import first_centres, kmeans
from trimtab.simcore.iterations.generated import generated_points

ITERATIONS = 100
size = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
points = generated_points(size)

progress = Reporter(total=ITERATIONS, input_size=size)
for step in islice(kmeans(points, first_centres(points, 16)), ITERATIONS):
    progress.step(step.residual)
print(f"The centres last moved by {step.residual:.2g}")
