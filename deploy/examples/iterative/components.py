"""Connected components, whose work shrinks as labels settle: python components.py [VERTICES]"""

import sys

from trimtab.reporter import Reporter
from trimtab.simcore.iterations.algorithms import components
from trimtab.simcore.iterations.generated import generated_graph

size = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
graph = generated_graph(size)

progress = Reporter(tolerance=0.5, input_size=size)  # done when less than one label changes
for step in components(graph, delta=True):
    progress.step(step.residual, active=step.active)
    if not step.active:
        break
print(f"Components: {len(set(step.result.tolist()))}")
