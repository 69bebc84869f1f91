"""Rewrites that cut a graph's arithmetic and leave its result as it was, borders included."""

import math
from dataclasses import replace

import numpy as np

from thervis.inference.compiler import winograd
from thervis.inference.compiler.graph import LANES, NO_PADS, Conv, Node, crop, rewrite
from thervis.inference.compiler.kernels import by_cell, composed
from thervis.inference.compiler.shortcuts import shortcut


def optimise(output: Node, with_winograd: bool) -> Node:
    def merge(node: Node, parent: Node | None) -> Node | None:
        return _merge_unpadded_pair(node, parent, with_winograd)

    folds = _fold_padding, _fold_affine
    for rule in (*folds, merge, shortcut, _narrow_pair, _sub_pixel, _activate_early, _split_rows):
        output = rewrite(output, rule)
    return output


def _fold_padding(node: Node, parent: Node | None) -> Node | None:
    if not (isinstance(node, Conv) and node.pads == NO_PADS and parent and parent.kind == "Pad"):
        return None
    batch, rows, columns, channels = map(tuple, parent.options["pad_width"])
    if any(batch + channels) or parent.options["mode"] not in ("constant", "reflect"):
        return None
    reflects = parent.options["mode"] == "reflect"
    return replace(node, inputs=parent.inputs, pads=(rows, columns), reflects=reflects)


def _fold_affine(node: Node, parent: Node | None) -> Node | None:
    """Batch norm, or any other scale and offset, becomes part of the convolution before it."""
    if node.kind != "affine" or not isinstance(parent, Conv):
        return None
    scale, offset = node.options["scale"], node.options["offset"]
    if max(np.ndim(scale), np.ndim(offset)) > 1:
        return None
    return replace(parent, kernel=parent.kernel * scale, bias=parent.bias * scale + offset)


def _merge_unpadded_pair(node: Node, parent: Node | None, with_winograd: bool) -> Node | None:
    """Two convolutions with nothing between them are one with a larger window, if that is less."""
    if not (isinstance(node, Conv) and isinstance(parent, Conv)):
        return None
    if node.pads != NO_PADS or parent.strides != (1, 1):
        return None
    window = np.add(parent.window, node.window) - 1
    outline = np.empty((*window, parent.depth, node.filters))

    def cost(conv: Conv) -> float:
        share = winograd.SHARE_OF_TIME if with_winograd and winograd.pays(conv) else 1
        return share * conv.kernel.size / math.prod(conv.strides)

    is_cheaper = cost(replace(node, kernel=outline)) < cost(parent) + cost(node)
    return composed(parent, node) if is_cheaper else None


def _narrow_pair(node: Node, parent: Node | None) -> Node | None:
    """A convolution of a few channels into many yields no more than the pixels in its window.

    So it need only copy those, and a 1 for its bias, and the next can apply both kernels. Unlike
    merging, this keeps the zeros with which the second is padded.
    """
    if not (isinstance(node, Conv) and isinstance(parent, Conv)):
        return None
    taps = parent.kernel[..., 0].size
    if 2 * (taps + 1) > parent.filters:
        return None
    copy = replace(
        parent,
        kernel=np.eye(taps, taps + 1).reshape(*parent.kernel.shape[:3], -1),
        bias=np.eye(taps + 1)[-1],
    )
    first = np.vstack([parent.kernel.reshape(taps, -1), parent.bias])
    return replace(node, inputs=(copy,), kernel=first @ node.kernel)


def _sub_pixel(node: Node, parent: Node | None) -> Node | None:
    """Nearest upsampling and a 3x3 convolution, computed at the low resolution."""
    if not (isinstance(node, Conv) and parent and parent.kind == "UpSampling2D"):
        return None
    scale, other_scale = parent.options["size"]
    if not node.is_same or node.window != (3, 3) or not 1 < scale == other_scale:
        return None
    low = replace(node, inputs=parent.inputs, pixels=node.pixels and node.pixels // scale**2)
    if scale == 3:
        # Upsampling is a box filter on pixels spaced three apart. With the box put last, each tap
        # of the kernel meets a pixel at just one of the nine places in its cell.
        taps = node.kernel[::-1, ::-1].transpose(2, 0, 1, 3).reshape(1, 1, node.depth, -1)
        spread = replace(low, kernel=taps, bias=np.zeros(taps.shape[3]), pads=NO_PADS)
        cells = Node("DepthToSpace", (spread,), {"block_size": 3})
        box = np.ones((3, 3, 1, node.filters))
        return replace(node, inputs=(cells,), kernel=box, is_depthwise=True)
    # Cells that start one pixel early each depend on just two pixels a side.
    larger = Node("DepthToSpace", (by_cell(low, scale, first=-2),), {"block_size": scale})
    return crop(larger, [1, 2], 1, 1 - scale)


def _activate_early(node: Node, parent: Node | None) -> Node | None:
    """A ReLU after a sub-pixel convolution costs nothing if it comes before the rearranging."""
    if node.kind != "relu" or not parent or parent.kind != "crop":
        return None
    (larger,) = parent.inputs  # Only `_sub_pixel` ends in a crop.
    activated = replace(node, inputs=larger.inputs)
    return replace(parent, inputs=(replace(larger, inputs=(activated,)),))


def _split_rows(node: Node, parent: Node | None) -> Node | None:
    """A convolution with few filters fills its lanes with the kernel's rows, and then adds them."""
    if not isinstance(node, Conv) or node.strides != (1, 1) or node.pads is None:
        return None
    rows = node.window[0]
    if rows == 1 or 4 * node.filters > LANES or node.depth < 2 * LANES:
        return None
    each_row = replace(
        node,
        kernel=node.kernel.transpose(1, 2, 0, 3).reshape(1, node.window[1], node.depth, -1),
        bias=np.zeros(rows * node.filters),
        pads=((0, 0), node.pads[1]),
    )
    total = np.eye(rows * node.filters).reshape(rows, node.filters, 1, -1).transpose(0, 2, 3, 1)
    return replace(node, inputs=(each_row,), kernel=total, pads=(node.pads[0], (0, 0)))
