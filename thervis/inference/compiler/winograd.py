"""Winograd's F(4x4, 3x3) convolution (Lavin and Gray 2016, arXiv:1509.09308), as matrix products.

It needs a quarter of the multiplications, and more precision than bfloat16 or int8 has.
"""

import numpy as np

from thervis.inference.compiler.graph import Conv
from thervis.inference.compiler.runtime import ops, ov
from thervis.winograd import TILE, transforms

SHARE_OF_TIME = 0.5  # of a direct convolution's, with 128 channels

_LEAST_WIDTH = 40
_OUT, _IN = TILE - 2, TILE  # the sides of a tile's output and input
_NOWHERE = 2**29  # Gather gives zeros for an index that is out of range.

_DATA, _KERNEL, _RESULT = transforms(3)
_DATA, _RESULT = _DATA.astype(np.float32), _RESULT.astype(np.float32)


def pays(conv: Conv, filters: int | None = None) -> bool:
    """Whether the saving outweighs the transforms. `filters` counts all that share the input's."""
    filters = filters or conv.filters
    is_wide = conv.depth * filters / (conv.depth + filters) >= _LEAST_WIDTH
    is_large = conv.pixels is None or conv.pixels >= 16**2
    return conv.window == (3, 3) and conv.strides == (1, 1) and is_wide and is_large


class Tiles:
    """An image with its channels last, cut up and transformed for convolutions like `conv`."""

    def __init__(self, image: ov.Node, conv: Conv) -> None:
        assert conv.pads is not None
        height, width = (ops.gather(ops.shape_of(image), axis, 0) for axis in (1, 2))
        rows, tile_rows, output_rows = _side(height, conv.pads[0], conv.reflects, width)
        columns, tile_columns, output_columns = _side(width, conv.pads[1], conv.reflects, 1)
        pixels = ops.reshape(image, [-1, conv.depth], False)
        places = ops.unsqueeze(rows, [1, 3]) + ops.unsqueeze(columns, [0, 2])
        patches = ops.reshape(ops.gather(pixels, places, 0), [_IN**2, -1], False)
        transformed = ops.matmul(_DATA, patches, False, False)
        self._transformed = ops.reshape(transformed, [_IN**2, -1, conv.depth], False)

        # Results come by place in the tile, and then by tile.
        count = tile_rows * tile_columns
        down = _source(output_rows, count * _OUT, tile_columns)
        across = _source(output_columns, count, 1)
        self._sources = ops.unsqueeze(down, [0, 2]) + ops.unsqueeze(across, [0, 1])

    def convolve(self, conv: Conv) -> ov.Node:
        kernel = np.tensordot(_KERNEL, conv.kernel.reshape(9, conv.depth, conv.filters), 1)
        products = ops.matmul(self._transformed, kernel.astype(np.float32), False, False)
        tiles = ops.matmul(_RESULT, ops.reshape(products, [_IN**2, -1], False), False, False)
        return ops.gather(ops.reshape(tiles, [-1, conv.filters], False), self._sources, 0)


def _side(
    length: ov.Node, pads: tuple[int, int], reflects: bool, step: ov.Node | int
) -> tuple[ov.Node, ov.Node, ov.Node]:
    """Along one side: the offsets that each tile reads, how many tiles, and how many outputs."""
    outputs = length + (sum(pads) - 2)
    count = ops.divide(outputs + (_OUT - 1), _OUT)
    places = _up_to(count) * _OUT + ops.constant(np.arange(_IN)[:, None] - pads[0])
    if reflects:
        places = (length - 1) - ops.abs((length - 1) - ops.abs(places))
    is_inside = ops.logical_and(ops.greater_equal(places, 0), ops.less(places, length))
    return ops.select(is_inside, places * step, _NOWHERE), count, outputs


def _source(outputs: ov.Node, place_step: ov.Node, tile_step: ov.Node | int) -> ov.Node:
    positions = _up_to(outputs)
    tiles = ops.divide(positions, _OUT)
    return (positions - tiles * _OUT) * place_step + tiles * tile_step


def _up_to(count: ov.Node) -> ov.Node:
    return ops.range(0, count, 1, "i64")
