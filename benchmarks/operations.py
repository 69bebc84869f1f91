"""Where a compiled network's time goes, by kind of operation."""

from collections import Counter
from typing import Literal

import cyclopts
import numpy as np
import workloads

from thervis.inference.compiler import cache
from thervis.inference.compiler.runtime import ov
from thervis.inference.loading import from_weights


def main(*networks: str, precision: Literal["auto", "fast"] = "auto") -> None:
    """Print each kind's share of the time for one image of the papers' size."""
    for name in networks:
        weights = workloads.at_papers_size(name)
        from_weights(weights, precision)
        program, note = cache.read(cache.place(weights, precision))
        settings = {"PERF_COUNT": True, "INFERENCE_PRECISION_HINT": note["floats"]}
        request = ov.Core().import_model(program, "CPU", settings).create_infer_request()
        levels = workloads.bare_inputs(weights.card)
        for _ in range(5):
            request.infer([weights.card.to_network(one.astype(np.float32)) for one in levels])
        seconds: Counter[str] = Counter()
        for step in request.profiling_info:
            kind = f"{step.node_type} {step.exec_type.rpartition('_')[2]}"
            seconds[kind] += step.real_time.total_seconds()
        shares = (f"{kind} {one / seconds.total():.0%}" for kind, one in seconds.most_common(8))
        print(f"{name}, {1000 * seconds.total():.0f} ms: {', '.join(shares)}")


if __name__ == "__main__":
    cyclopts.run(main)
