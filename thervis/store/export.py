"""Writing a model in formats that other programs open without thervis."""

import contextlib
import importlib.util
import io
import json
from pathlib import Path
from typing import Literal

from thervis.errors import ThervisError
from thervis.files import atomic, write_text
from thervis.store.weights import Weights

type Format = Literal["keras", "onnx", "litert"]

SUFFIXES: dict[Format, str] = {"keras": ".keras", "onnx": ".onnx", "litert": ".tflite"}


def export(weights: Weights, path: Path, format: Format) -> None:
    """Write the bare network, and beside it the card that says how to feed it."""
    if path.suffix != SUFFIXES[format]:
        raise ThervisError(f"A {format} file's name must end in {SUFFIXES[format]}, unlike {path}.")
    if format == "onnx" and importlib.util.find_spec("tf2onnx") is None:
        raise ThervisError(
            "ONNX export needs an extra. In the checkout, run: pip install '.[onnx]'"
        )
    card_path = path.with_name(f"{path.name}.json")
    for target in (path, card_path):
        if target.exists():
            raise ThervisError(f"{target} exists already. Remove it or choose another --out.")

    import keras

    model = weights.build()
    with atomic(path) as draft, contextlib.redirect_stdout(io.StringIO()):
        if format == "keras":
            model.save(draft)
        else:
            specs = [keras.InputSpec("float32", one.shape, name=one.name) for one in model.inputs]
            signature = [specs] if len(specs) > 1 else specs
            model.export(str(draft), format, verbose=False, input_signature=signature)
    write_text(card_path, json.dumps(weights.card.summary(), indent=2))
