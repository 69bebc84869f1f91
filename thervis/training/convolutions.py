"""A network's convolutions in forms that TensorFlow differentiates faster on a CPU.

Each form is the same function of the same variables, so only the rounding differs.
"""

import math
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from thervis import winograd
from thervis.backend import Tensor

_FEW_FILTERS = 4
# Winograd's form pays for wide layers with enough pixels. It also keeps 2.25 times its input for
# the backward pass, which the largest maps cannot afford.
_LEAST_WIDTH = 32
_LEAST_PIXELS = 1024
_MOST_VALUES = 2**24


def cheapened(model: keras.Model) -> keras.Model:
    """A model that shares this one's variables and computes what it does."""
    enlargements: dict[int, tuple[Tensor, int]] = {}  # by result: the original, and the factor

    def call(layer: Any, *inputs: Any, **options: Any) -> Tensor:
        if _is_plain_convolution(layer):
            (image,) = inputs
            if layer.padding == "same" and layer.kernel_size[0] % 2 and id(image) in enlargements:
                original, factor = enlargements[id(image)]
                return _Convolution(layer, factor)(original)
            return _Convolution(layer)(image)
        result = layer(*inputs, **options)
        is_nearest = isinstance(layer, layers.UpSampling2D) and layer.interpolation == "nearest"
        if is_nearest and len(set(layer.size)) == 1:
            enlargements[id(result)] = inputs[0], layer.size[0]
        return result

    return keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=call)


def _is_plain_convolution(layer: Any) -> bool:
    return (
        type(layer) is layers.Conv2D
        and (layer.strides, layer.dilation_rate, layer.groups) == ((1, 1), (1, 1), 1)
        and len(set(layer.kernel_size)) == 1
    )


class _Convolution(keras.Layer):
    """`conv`, applied to its input as if that had been enlarged `factor` times."""

    def __init__(self, conv: layers.Conv2D, factor: int = 1) -> None:
        super().__init__(name=conv.name, dtype=conv.dtype_policy)
        self.conv, self.factor = conv, factor
        self.built = True

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        sides = (side and side * self.factor for side in shape[1:3])
        return self.conv.compute_output_shape((shape[0], *sides, shape[3]))

    def call(self, images: Tensor) -> Tensor:
        conv, kernel = self.conv, ops.convert_to_tensor(self.conv.kernel)
        window, _, depth, filters = kernel.shape
        margins = ((window - 1) // 2, window // 2) if conv.padding == "same" else (0, 0)
        if self.factor > 1 or filters <= _FEW_FILTERS < depth:
            result = _scattered(images, kernel, margins, self.factor)
        elif (
            self.compute_dtype == "float32"  # Fewer bits would not survive the transforms.
            and window in (3, 4)
            and depth * filters / (depth + filters) >= _LEAST_WIDTH
            and _LEAST_PIXELS <= math.prod(images.shape[:3]) <= _MOST_VALUES / depth
        ):
            result = _by_tiles(images, kernel, margins)
        else:
            result = conv.convolution_op(images, kernel)
        return conv.activation(ops.add(result, conv.bias) if conv.use_bias else result)


def _scattered(images: Tensor, kernel: Tensor, margins: tuple[int, int], factor: int) -> Tensor:
    """As a transposed convolution, in which each input pixel adds its share to the outputs.

    The copies of an enlarged pixel then act as one. And TensorFlow's gradients, which lay out a
    window of every channel for each pixel, take those of the output: few, in an image.
    """
    window, shifts = kernel.shape[0], [(at, factor - 1 - at) for at in range(factor)]
    merged = sum(
        ops.pad(kernel, (rows, columns, (0, 0), (0, 0))) for rows in shifts for columns in shifts
    )
    reversed_kernel = ops.transpose(ops.flip(merged, (0, 1)), (0, 1, 3, 2))
    if window % 2 and any(margins):
        return ops.conv_transpose(images, reversed_kernel, factor, "same")
    full = ops.conv_transpose(images, reversed_kernel, factor, "valid")
    sides = (side + sum(margins) + 1 - window for side in images.shape[1:3])
    return _cut(full, window - 1 - margins[0], *sides)


def _by_tiles(images: Tensor, kernel: Tensor, margins: tuple[int, int]) -> Tensor:
    """Winograd's form, with a quarter of the multiplications."""
    window, _, depth, filters = kernel.shape
    tile, step = winograd.TILE, winograd.TILE + 1 - window
    of_tile, of_kernel, of_product = (one.astype(np.float32) for one in winograd.transforms(window))
    if any(margins):
        images = ops.pad(images, ((0, 0), margins, margins, (0, 0)))
    count, *sides, _ = images.shape
    height, width = (side + 1 - window for side in sides)

    # The last tiles repeat the edge. That only reaches outputs that are cut off.
    places = np.arange(count * math.prod(sides), dtype=np.int32).reshape(count, *sides)
    places = np.pad(places, ((0, 0), (0, -height % step), (0, -width % step)), "edge")
    places = np.lib.stride_tricks.sliding_window_view(places, (tile, tile), (1, 2))[
        :, ::step, ::step
    ]
    _, rows, columns, *_ = places.shape
    tiles = ops.take(ops.reshape(images, (-1, depth)), places.transpose(3, 4, 0, 1, 2).ravel(), 0)

    def transformed(matrix: np.ndarray, tensor: Tensor, *shape: int) -> Tensor:
        return ops.reshape(ops.matmul(matrix, ops.reshape(tensor, (matrix.shape[1], -1))), shape)

    products = ops.matmul(
        transformed(of_tile, tiles, tile**2, -1, depth),
        transformed(of_kernel, kernel, tile**2, depth, filters),
    )
    blocks = transformed(of_product, products, step, step, count * rows, columns, filters)
    whole = ops.reshape(ops.transpose(blocks, (2, 0, 3, 1, 4)), (count, rows * step, -1, filters))
    return _cut(whole, 0, height, width)


def _cut(images: Tensor, start: int, height: int, width: int) -> Tensor:
    # The gradient of ordinary indexing is several times slower.
    count, *_, depth = images.shape
    return ops.slice(images, (0, start, start, 0), (count, height, width, depth))
