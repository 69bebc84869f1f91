"""Convolutions in 8-bit integers, scaled to what they see of real images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thervis.inference.compiler.graph import Conv
from thervis.inference.compiler.runtime import ops, ov

# Without VNNI, pairs of products are added in 16 bits, which 8-bit weights could overflow.
_LARGEST_WEIGHT = 63
_HEADROOM = 1.25  # for images that go further than those of the calibration


@dataclass(frozen=True)
class Spread:
    """Each channel's lowest, mean and highest value in a convolution's input."""

    low: np.ndarray
    mean: np.ndarray
    high: np.ndarray

    @staticmethod
    def watch(planar: ov.Node) -> ov.Node:
        """An output for a program to yield, for `Spread.of`."""
        reductions = ops.reduce_min, ops.reduce_mean, ops.reduce_max
        return ops.concat([reduce(planar, [2, 3]) for reduce in reductions], 0)

    @staticmethod
    def of(watched: Sequence[np.ndarray]) -> Spread:
        lows, means, highs = np.stack(watched, axis=1).astype(np.float64)
        return Spread(lows.min(axis=0), means.mean(axis=0), highs.max(axis=0))


def quantised_input(planar: ov.Node, spread: Spread) -> ov.Node:
    """One scale serves all channels. A scale for each clips images unlike the calibration's."""
    low, high = min(spread.low.min(), 0) * _HEADROOM, max(spread.high.max(), 1e-6) * _HEADROOM
    step = (high - low) / 255
    low = np.rint(low / step) * step  # Padding needs zero to be one of the levels.
    first, last = np.array([[low], [low + 255 * step]], np.float32)
    return ops.fake_quantize(planar, first, last, first, last, 256)


def quantised_weights(conv: Conv, spread: Spread) -> tuple[ov.Node, np.ndarray]:
    """The kernel, and a bias that makes up for its mean rounding error."""
    kernel = conv.kernel
    steps = np.maximum(np.abs(kernel).max(axis=(0, 1, 2)), 1e-12) / _LARGEST_WEIGHT
    levels = np.rint(kernel / steps)
    bias = conv.bias + spread.mean @ (kernel - levels * steps).sum(axis=(0, 1))
    integers = ops.constant(np.ascontiguousarray(levels.transpose(3, 2, 0, 1), np.int8))
    steps = steps.astype(np.float32).reshape(-1, 1, 1, 1)
    return ops.multiply(ops.convert(integers, "f32"), steps), bias
