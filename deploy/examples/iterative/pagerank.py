"""PageRank that counts its iterations on a sample first: python pagerank.py [VERTICES]"""

import sys

from trimtab.reporter import Reporter
from trimtab.simcore.api import estimate_iterations
from trimtab.simcore.iterations.algorithms import pagerank
from trimtab.simcore.iterations.generated import generated_graph

size = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
graph, tolerance = generated_graph(size), 1e-6 / size

estimate = estimate_iterations(
    graph,
    lambda sample: (step.residual for step in pagerank(sample)),
    tolerance,
    scale=lambda tolerance, share: tolerance / share,
)
progress = Reporter(tolerance=tolerance, expected=estimate.iterations, input_size=size)
for step in pagerank(graph):
    progress.step(step.residual)
    if step.residual <= tolerance:
        break
print(f"Vertex {step.result.argmax()} has the highest rank")
