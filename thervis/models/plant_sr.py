"""PlantSR, the super-resolution GAN (doi:10.3390/math11010076)."""

import keras
from keras import layers

from thervis.backend import Tensor
from thervis.models.blocks import (
    conv,
    decision,
    image_input,
    narrow,
    pooled_group,
    rbrb,
    require_at_least,
)


def plant_sr_generator(
    size: int | None = 200, channels: int = 3, blocks: int = 1, width: float = 1
) -> keras.Model:
    """Table 2, with `blocks` RBRBs in each group. A `size` of None takes any image."""
    require_at_least(0, blocks=blocks)
    image = image_input(size, channels)
    x = _group(image, narrow(128, width), "group1", blocks)
    x = layers.UpSampling2D(3, name="up")(x)
    x = _group(x, narrow(64, width), "group2", blocks)
    x = conv(x, channels, "output", activation="tanh", dtype="float32")
    return keras.Model(image, x, name="plant_sr_generator")


def _group(x: Tensor, filters: int, name: str, blocks: int) -> Tensor:
    """Table 4."""
    x = conv(conv(x, filters, f"{name}_in1"), filters, f"{name}_in2")
    for number in range(1, blocks + 1):
        x = rbrb(x, f"{name}_rbrb{number}")
    return x


def plant_sr_discriminator(size: int = 600, channels: int = 3, width: float = 1) -> keras.Model:
    """Table 3, with the single output that its parameter count allows."""
    require_at_least(16, size=size)
    image = image_input(size, channels)
    filters = narrow(64, width)
    x = pooled_group(pooled_group(image, filters, "group1"), filters, "group2")
    x = layers.LeakyReLU(0.2, name="relu")(x)
    x = decision(layers.Flatten(name="flatten")(x), 1, "sigmoid")
    return keras.Model(image, x, name="plant_sr_discriminator")
