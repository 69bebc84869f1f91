"""A network rebuilt from a list of layers, which is how imported weights describe theirs."""

from collections.abc import Callable
from typing import Any

import keras
from keras import layers

from thervis.backend import Tensor

# The only layers that a file can ask for.
_LAYERS: dict[str, Callable[..., keras.Layer]] = {
    layer.__name__: layer
    for layer in (
        *(layers.Conv2D, layers.Dense, layers.BatchNormalization, layers.Dropout),
        *(layers.Activation, layers.LeakyReLU, layers.PReLU, layers.Rescaling),
        *(layers.Add, layers.Average, layers.Concatenate, layers.Flatten),
        *(layers.MaxPooling2D, layers.AveragePooling2D, layers.GlobalAveragePooling2D),
        *(layers.UpSampling2D, layers.ZeroPadding2D),
    )
}
_MERGES = ("Add", "Average", "Concatenate")


def from_graph(
    nodes: list[dict[str, Any]], inputs: list[str], classes: int | None = None
) -> keras.Model:
    """Build nodes of {name, kind, inputs, options} in order. The last one is the output.

    `classes` sets the width of the node called logits.
    """
    tensors: dict[str, Tensor] = {}
    for number, node in enumerate(nodes):
        name, kind, options = node["name"], node["kind"], dict(node["options"])
        parents = [tensors[parent] for parent in node["inputs"]]
        # Keras would import whatever a dictionary among the options names.
        if any(isinstance(value, dict) for value in options.values()):
            raise ValueError(f"the layer {name} has an option that is not a plain value")
        if name == "logits" and classes:
            options["units"] = classes
        if number >= len(nodes) - 2:
            options["dtype"] = "float32"  # Mixed precision must not round the result.
        if kind == "InputLayer":
            tensors[name] = keras.Input(tuple(options["shape"]), name=name)
        elif kind == "ReflectionPadding2D":
            widths = ((0, 0), *map(tuple, options["padding"]), (0, 0))
            tensors[name] = keras.ops.pad(parents[0], widths, mode="reflect")
        else:
            layer = _LAYERS[kind](name=name, **options)
            tensors[name] = layer(parents if kind in _MERGES else parents[0])
    entries = [tensors[name] for name in inputs]
    return keras.Model(entries if len(entries) > 1 else entries[0], tensors[name], name="imported")
