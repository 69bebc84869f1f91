"""Small restorers of our own design, which work at low resolution and add a correction.

They have no normalisation or global pooling, so each output pixel depends on a bounded
neighbourhood and tiling is exact.
"""

import keras
from keras import layers, ops

from thervis.backend import Tensor
from thervis.models.blocks import conv, image_input, require_at_least


def compact_deblur(size: int | None = None, blocks: int = 6) -> keras.Model:
    """A U-Net at a half, a quarter and an eighth of the resolution. Sides must divide by 8."""
    require_at_least(1, blocks=blocks)
    image = image_input(size, 3)
    half = _gated_blocks(conv(image, 32, "stem", 6, strides=2), "half_down", 1)
    quarter = _gated_blocks(conv(half, 64, "down1", 2, strides=2), "quarter_down", 2)
    x = _gated_blocks(conv(quarter, 128, "down2", 2, strides=2), "eighth", blocks)
    x = _gated_blocks(_up(x, quarter, "up1"), "quarter_up", 3)
    x = _gated_blocks(_up(x, half, "up2"), "half_up", 2)
    correction = ops.depth_to_space(conv(x, 3 * 2**2, "output"), 2)
    x = layers.Add(name="corrected", dtype="float32")([image, correction])
    return keras.Model(image, x, name="compact_deblur")


def compact_sr(size: int | None = None, channels: int = 3, blocks: int = 6) -> keras.Model:
    """A x3 upscaler: one linear interpolating convolution, plus what the blocks add to it."""
    require_at_least(1, blocks=blocks)
    image = image_input(size, channels)
    x = _gated_blocks(conv(image, 40, "stem", 5), "body", blocks)
    correction = conv(x, channels * 3**2, "output")
    interpolated = conv(image, channels * 3**2, "interpolate", 5, dtype="float32")
    x = layers.Add(name="corrected", dtype="float32")([interpolated, correction])
    return keras.Model(image, ops.depth_to_space(x, 3), name="compact_sr")


def _up(x: Tensor, skip: Tensor, name: str) -> Tensor:
    x = ops.depth_to_space(conv(x, skip.shape[-1] * 2**2, name, 1), 2)
    return layers.Add(name=f"{name}_add")([x, skip])


def _gated_blocks(x: Tensor, name: str, count: int) -> Tensor:
    """Residual blocks in which one convolution scales another, so filters adapt to the image."""
    width = x.shape[-1]
    for number in range(1, count + 1):
        block = f"{name}_block{number}"
        value = conv(x, width, f"{block}_value")
        gate = conv(x, width, f"{block}_gate", activation="tanh")
        y = layers.Multiply(name=f"{block}_product")([value, gate])
        x = layers.Add(name=f"{block}_add")([x, conv(y, width, f"{block}_conv2", 1)])
    return x
