"""What runs a network: Keras, or on a CPU the compiled form."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from thervis.inference.precision import Precision
from thervis.store.weights import Weights

if TYPE_CHECKING:
    import keras

# NVIDIA's, AMD's and WSL's drivers. Without one, a second run need not import Keras to ask.
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")

type Describe = Callable[[], dict[str, Any]]


@dataclass(frozen=True)
class Engine:
    name: str
    forward: Callable[[Sequence[np.ndarray]], np.ndarray]
    facts: dict[str, Any]  # about the model, for those who would otherwise have to build it


def start(
    weights: Weights, precision: Precision, model: Callable[[], keras.Model], describe: Describe
) -> Engine:
    """`model` and `describe` are not called if the cache has the compiled network and its facts."""
    may_have_gpu = "keras" in sys.modules or any(Path(path).exists() for path in _GPU_DRIVERS)
    wants_compiled = precision != "exact" and not (may_have_gpu and _has_gpu())
    if wants_compiled and (engine := _compiled(weights, precision, model, describe)):
        return engine

    from thervis import backend

    if precision == "exact" or weights.card.streams == ("thermal",):
        backend.use_full_float32()
    return Engine("Keras", backend.compile_forward(model()), describe())


def _compiled(
    weights: Weights, precision: Precision, model: Callable[[], keras.Model], describe: Describe
) -> Engine | None:
    from thervis.inference.compiler import cache
    from thervis.inference.compiler.forms import Compiler
    from thervis.inference.compiler.graph import UntranslatableError
    from thervis.inference.compiler.runtime import Program

    place = cache.place(weights, precision)
    if not (entry := cache.read(place)):
        if _has_gpu():
            return None
        try:
            form, content = Compiler(model(), weights.card).best(precision)
        except UntranslatableError:
            return None
        entry = content, {"form": form.name, "floats": form.floats, "facts": describe()}
        cache.write(place, *entry)
    content, note = entry
    program = Program.from_bytes(content, note["floats"])
    return Engine(f"OpenVINO: {note['form']}", program, note["facts"])


def _has_gpu() -> bool:
    from thervis import backend

    return backend.device().name != "CPU"
