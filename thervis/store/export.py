"""Writing a model in formats that other programs open without thervis."""

import contextlib
import importlib.util
import io
import json
from pathlib import Path
from typing import Literal

from thervis.data.transforms import CROP, TILE
from thervis.errors import ThervisError
from thervis.files import atomic, write_text
from thervis.store.weights import Weights

type Format = Literal["keras", "onnx", "litert"]

SUFFIXES: dict[Format, str] = {"keras": ".keras", "onnx": ".onnx", "litert": ".tflite"}


def export(weights: Weights, path: Path, format: Format, size: int | None = None) -> None:
    """Write the bare network, and beside it the card that says how to feed it.

    A restorer takes any size in Keras and ONNX. In LiteRT it takes squares of `size` pixels,
    because upsampling of unknown sizes has no built-in operator there.
    """
    if size is not None and (format != "litert" or weights.card.task == "classify"):
        raise ThervisError("Only a restorer's LiteRT export has a size to set. Leave out --size.")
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

    model = weights.build()

    import keras

    shapes = [one.shape for one in model.inputs]
    if format == "litert" and weights.card.task != "classify":
        shapes = [_fixed_shape(weights, shapes[0][-1], size)]
    with atomic(path) as draft, contextlib.redirect_stdout(io.StringIO()):
        if format == "keras":
            model.save(draft)
        else:
            specs = [
                keras.InputSpec("float32", shape, name=one.name)
                for shape, one in zip(shapes, model.inputs, strict=True)
            ]
            signature = [specs] if len(specs) > 1 else specs
            model.export(str(draft), format, verbose=False, input_signature=signature)
    write_text(card_path, json.dumps(weights.card.summary(), indent=2))


def _fixed_shape(weights: Weights, channels: int, size: int | None) -> tuple[int, ...]:
    multiple = weights.card.side_multiple
    if size is None:
        size = TILE if weights.card.task == "upscale" else CROP + -CROP % multiple
    if size < 16 or size % multiple:
        raise ThervisError(f"The size must be 16 or more and divide by {multiple}, not {size}.")
    return 1, size, size, channels
