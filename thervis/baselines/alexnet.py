"""AlexNet in its ungrouped form, as Yamamoto et al. used it (Sensors 2017, 17(11), 2557)."""

import keras
from keras import layers, ops

from thervis.backend import Tensor
from thervis.models.blocks import conv, dense_head, image_input, narrow, require_at_least


def alexnet(size: int = 227, classes: int = 28, width: float = 1) -> keras.Model:
    require_at_least(67, size=size)
    image = image_input(size, 3)
    x = conv(image, narrow(96, width), "conv1", 11, strides=4, padding="valid", activation="relu")
    x = layers.MaxPooling2D(3, 2)(_normalise_response(x))
    x = conv(x, narrow(256, width), "conv2", 5, activation="relu")
    x = layers.MaxPooling2D(3, 2)(_normalise_response(x))
    for number, filters in enumerate((384, 384, 256), 3):
        x = conv(x, narrow(filters, width), f"conv{number}", activation="relu")
    x = layers.MaxPooling2D(3, 2)(x)
    return keras.Model(image, dense_head(x, narrow(4096, width), classes), name="alexnet")


def _normalise_response(x: Tensor) -> Tensor:
    """Local response normalisation over five channels, with Caffe's constants."""
    squares = ops.pad(ops.square(x), ((0, 0), (0, 0), (0, 0), (2, 2)))
    total = layers.Add()([squares[..., shift : shift + x.shape[-1]] for shift in range(5)])
    return x * ops.power(1 + total * (1e-4 / 5), -0.75)
