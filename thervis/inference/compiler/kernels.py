"""The algebra of convolutions."""

from dataclasses import replace

import numpy as np

from thervis.inference.compiler.graph import Conv


def composed(first: Conv, second: Conv) -> Conv:
    """One convolution for both, if the first has no stride and the second no padding."""
    kernel = np.zeros((*np.add(first.window, second.window) - 1, first.depth, second.filters))
    for row, column in np.ndindex(second.window):
        place = np.s_[row : row + first.window[0], column : column + first.window[1]]
        kernel[place] += np.tensordot(first.kernel, second.kernel[row, column], 1)
    bias = second.bias + first.bias @ second.kernel.sum(axis=(0, 1))
    return replace(first, kernel=kernel, bias=bias, strides=second.strides)


def by_cell(conv: Conv, scale: int, first: int) -> Conv:
    """A square convolution of a nearest upsampling, as one that gives a whole cell for each pixel.

    `first` is where the first output's first tap falls, counted from the pixel's first copy.
    The caller sets the input and its padding.
    """
    side = conv.window[0]
    pixels = (first + np.add.outer(range(scale), range(side))) // scale
    reads = np.equal.outer(pixels, np.unique(pixels)).astype(float)
    kernel = np.einsum("ayr,bxc,yxio->rciabo", reads, reads, conv.kernel, optimize=True)
    return replace(
        conv, kernel=kernel.reshape(*kernel.shape[:3], -1), bias=np.tile(conv.bias, scale**2)
    )
