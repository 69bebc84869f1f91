"""Running a restorer on an image of any size, in tiles that leave no seams."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from thervis.progress import track


@dataclass(frozen=True)
class Geometry:
    scale: int  # output pixels for each input pixel
    multiple: int  # what sides, and tiles' origins, must divide by
    reach: int  # how many input pixels an output pixel depends on, each way


def geometry(config: dict[str, Any]) -> Geometry:
    """Read a restorer's geometry off its Keras config, whatever its depth."""
    # For each layer: how many input pixels one of its pixels spans, and how far beyond it looks.
    seen: dict[str, tuple[float, float]] = {}
    for layer in config["layers"]:
        parents = [seen[name] for name in _parents(layer["inbound_nodes"])] or [(1.0, 0.0)]
        span, reach = parents[0][0], max(reach for _, reach in parents)
        options = layer["config"]
        if layer["class_name"] == "Conv2D":
            stride = options["strides"][0]
            window = (max(options["kernel_size"]) - 1) * max(options["dilation_rate"]) + 1
            reach += span * math.ceil(max(window - stride, 0) / 2)
            span *= stride
        elif layer["class_name"] == "Conv2DTranspose":
            reach, span = reach + span, span / options["strides"][0]
        elif layer["class_name"] in ("UpSampling2D", "DepthToSpace"):
            finer = span / (options.get("block_size") or options["size"][0])
            reach += span - finer if options.get("interpolation") != "bicubic" else 2 * span
            span = finer
        seen[layer["name"]] = span, reach
    multiple = round(max(span for span, _ in seen.values()))
    return Geometry(round(1 / span), multiple, _round_up(math.ceil(reach), multiple))


def _parents(node: object) -> Iterator[str]:
    if isinstance(node, dict) and "keras_history" in node:
        yield node["keras_history"][0]
    elif isinstance(node, dict | list | tuple):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _parents(child)


def run_tiled(
    network: Callable[[np.ndarray], np.ndarray], image: np.ndarray, shape: Geometry, tile: int
) -> np.ndarray:
    """What `network` would make of the whole image, in pieces of about `tile` squared pixels."""
    height, width = image.shape[:2]
    result = np.empty((height * shape.scale, width * shape.scale, image.shape[2]), image.dtype)
    # A narrow image may have long tiles.
    tile_height = max(tile, tile**2 // _padded(width, shape))
    tile_width = max(tile, tile**2 // min(_padded(height, shape), tile_height))
    pieces = list(product(_spans(height, tile_height, shape), _spans(width, tile_width, shape)))
    for (rows, kept_rows), (columns, kept_columns) in track(pieces, "Tiles", len(pieces)):
        piece = image[rows, columns]
        padding = [(0, _padded(side, shape) - side) for side in piece.shape[:2]]
        output = network(np.pad(piece, [*padding, (0, 0)], mode="symmetric"))
        result[_scaled(kept_rows, 0, shape), _scaled(kept_columns, 0, shape)] = output[
            _scaled(kept_rows, rows.start, shape), _scaled(kept_columns, columns.start, shape)
        ]
    return result


def _spans(length: int, tile: int, shape: Geometry) -> list[tuple[slice, slice]]:
    """Along one side: what each tile reads, and the part of that which is kept."""
    if length <= tile:
        return [(slice(0, length), slice(0, length))]
    count = math.ceil(length / max(tile - 2 * shape.reach, shape.reach, shape.multiple))
    stride = _round_up(math.ceil(length / count), shape.multiple)
    return [
        (
            slice(max(start - shape.reach, 0), min(start + stride + shape.reach, length)),
            slice(start, min(start + stride, length)),
        )
        for start in range(0, length, stride)
    ]


def _scaled(span: slice, origin: int, shape: Geometry) -> slice:
    return slice((span.start - origin) * shape.scale, (span.stop - origin) * shape.scale)


def _padded(side: int, shape: Geometry) -> int:
    # Reflection inside a network needs two pixels at its coarsest level.
    return max(_round_up(side, shape.multiple), 2 * shape.multiple)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
