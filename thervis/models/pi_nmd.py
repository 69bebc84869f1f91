"""PI-NMD, the deblurring GAN (doi:10.3390/math11184011)."""

import keras
from keras import layers

from thervis.backend import Tensor
from thervis.errors import ThervisError
from thervis.models.blocks import conv, decision, image_input, narrow, reflect, require_at_least


def pi_nmd_generator(
    size: int | None = 300, blocks: int = 9, dropout: float = 0.5, width: float = 1
) -> keras.Model:
    """Table 2. A `size` of None takes any image whose sides divide by 4."""
    require_at_least(0, blocks=blocks)
    if size is not None and (size < 8 or size % 4):
        raise ThervisError(f"PI-NMD needs a size of 8 or more that divides by 4, not {size}.")
    thin, wide = narrow(64, width), narrow(128, width)
    image = image_input(size, 3)
    x = conv(reflect(image, 3), thin, "stem", 7, padding="valid", activation="relu")
    x = conv(x, wide, "down1", strides=2, activation="relu")
    x = conv(x, wide, "down2", strides=2, activation="relu")
    for number in range(1, blocks + 1):
        x = _residual_block(x, f"block{number}", dropout)
    x = conv(layers.UpSampling2D(2, name="up1")(x), thin, "up1_conv", activation="relu")
    x = conv(layers.UpSampling2D(2, name="up2")(x), thin, "up2_conv", activation="relu")
    x = conv(reflect(x, 3), 3, "correction", 7, padding="valid")
    # The image itself passes through the rest, and bfloat16 would round it.
    x = layers.Activation("relu", name="correction_relu", dtype="float32")(x)
    x = layers.Average(name="average", dtype="float32")([x, image])
    x = conv(x, thin, "mix", 4, activation="relu", dtype="float32")
    x = conv(x, 3, "output", activation="tanh", dtype="float32")
    return keras.Model(image, x, name="pi_nmd_generator")


def _residual_block(x: Tensor, name: str, dropout: float) -> Tensor:
    """Table 4, with the padding, batch norm and dropout that only the authors' code shows."""
    y = conv(reflect(x, 1), x.shape[-1], f"{name}_conv1", padding="valid")
    y = layers.BatchNormalization(name=f"{name}_norm1")(y)
    y = layers.Activation("relu", name=f"{name}_relu")(y)
    y = layers.Dropout(dropout, name=f"{name}_dropout")(y)
    y = conv(reflect(y, 1), x.shape[-1], f"{name}_conv2", padding="valid")
    y = layers.BatchNormalization(name=f"{name}_norm2")(y)
    return layers.Add(name=f"{name}_add")([x, y])


def pi_nmd_discriminator(size: int = 300, width: float = 1) -> keras.Model:
    """Table 3, with the widths that give the paper's parameter count."""
    x = image = image_input(size, 3)
    for number, filters in enumerate((64, 64, 128, 256), 1):
        x = conv(x, narrow(filters, width), f"conv{number}", 4, strides=2)
        x = layers.LeakyReLU(0.2, name=f"conv{number}_relu")(x)
    x = conv(x, narrow(512, width), "conv5", 4)
    x = layers.LeakyReLU(0.2, name="conv6_relu")(conv(x, narrow(64, width), "conv6", 4))
    x = decision(layers.Flatten(name="flatten")(x), 1, "sigmoid")
    return keras.Model(image, x, name="pi_nmd_discriminator")
