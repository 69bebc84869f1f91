"""What gets timed. Each contestant has a process of its own, so that its memory is its own."""

import json
import math
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import workloads

import thervis
from thervis.inference import engines
from thervis.inference.loading import from_weights
from thervis.store.weights import Weights, read_weights

BASELINES = ("keras", "openvino")

type Forward = Callable[[Sequence[np.ndarray]], np.ndarray]
type Measurement = tuple[float, float]  # seconds, and the peak memory in GB

_job: Callable[[], object]


def set_up(scratch: Path, name: str, case: str, contestant: str) -> None:
    """Load a model in this process, and warm it up on one image."""
    global _job
    if case == "bare":
        _job = _bare(scratch, workloads.at_papers_size(name), contestant)
        _job()
        return
    if contestant in BASELINES:
        # The baselines get thervis's reading, resizing and tiling, around their own network.
        def start(weights: Weights, *_: object) -> engines.Engine:
            facts = json.loads(workloads.exported(scratch, weights, ".facts").read_text())
            return engines.Engine(contestant, _baseline(scratch, weights, contestant), facts)

        engines.start = start
    model = thervis.load(name, "auto" if contestant in BASELINES else contestant)

    def run(amount: str) -> None:
        folder = workloads.pictures(scratch, name, amount)
        streams = sorted(model.card.streams, reverse=True)  # the photo, then its frame
        for paths in zip(*(sorted((folder / one).iterdir()) for one in streams), strict=True):
            model(*paths)

    run("one")
    _job = partial(run, case.removeprefix("api-"))


def _bare(scratch: Path, weights: Weights, contestant: str) -> Callable[[], np.ndarray]:
    levels = workloads.bare_inputs(weights.card)
    if contestant not in BASELINES:
        return partial(from_weights(weights, contestant).predict, levels)
    inputs = [weights.card.to_network(one.astype(np.float32)) for one in levels]
    return partial(_baseline(scratch, weights, contestant, [one.shape for one in inputs]), inputs)


def _baseline(
    scratch: Path, weights: Weights, runtime: str, shapes: Sequence[Sequence[int]] = ()
) -> Forward:
    """The unchanged network at a runtime's default settings."""
    if runtime == "keras":
        model = weights.build()
        return lambda inputs: model.predict(inputs if len(inputs) > 1 else inputs[0], verbose=0)

    from thervis.inference.compiler.runtime import ov  # imported without its telemetry

    core = ov.Core()
    network = core.read_model(workloads.exported(scratch, weights, ".onnx"))
    if shapes:
        network.reshape(dict(enumerate(map(list, shapes))))
    compiled = core.compile_model(network, "CPU")
    return lambda inputs: compiled(list(inputs))[0]


def time_job() -> Measurement:
    start = time.perf_counter()
    _job()
    return time.perf_counter() - start, _gigabytes(resource.getrusage(resource.RUSAGE_SELF))


def time_command(scratch: Path, name: str, case: str, contestant: str) -> Measurement:
    """A whole process, from files to files."""
    weights, out = read_weights(name), scratch / "out" / contestant
    out.mkdir(parents=True, exist_ok=True)
    card, folder = weights.card, workloads.pictures(scratch, name, case.removeprefix("cli-"))
    if len(card.streams) == 1:
        folder /= card.streams[0]
    if contestant == "keras":
        model = workloads.exported(scratch, weights, ".keras")
        command = [Path(__file__).with_name("keras_script.py"), model, out, *folder.iterdir()]
    else:
        command = ["-m", "thervis", card.task, folder, "--weights", name, "--precision", contestant]
        if card.task != "classify":
            command += ["--out", out, *(["--thermal"] if card.streams == ("thermal",) else [])]
    start = time.perf_counter()
    with (log := scratch / "command.log").open("w") as file:
        process = subprocess.Popen([sys.executable, *command], stdout=file, stderr=file)
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        print(f"{contestant} failed on {name}:\n{log.read_text()}", file=sys.stderr)
        seconds = math.nan
    for path in out.iterdir():
        path.unlink()
    return seconds, _gigabytes(usage)


def _gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
