"""SRCNN 9-5-5 (Dong et al., arXiv:1501.00092). How Yamamoto et al. changed it is unknown."""

import keras
from keras import layers

from thervis.models.blocks import conv, image_input, narrow
from thervis.models.starts import preserve_variance, route, tap


def srcnn(size: int | None = None, channels: int = 3, width: float = 1) -> keras.Model:
    image = image_input(size, channels)
    x = layers.UpSampling2D(3, interpolation="bicubic", name="up", dtype="float32")(image)
    x = conv(x, narrow(64, width), "extract", 9, activation="relu")
    x = conv(x, narrow(32, width), "map", 5, activation="relu")
    return keras.Model(image, conv(x, channels, "output", 5, dtype="float32"), name="srcnn")


def start(model: keras.Model) -> None:
    """Pass the enlargement through, lifted clear of the ReLUs."""
    preserve_variance(model)
    channels = model.input.shape[-1]
    route(model.get_layer("extract"), channels, tap(9, 4), bias=1)
    route(model.get_layer("map"), channels, tap(5, 2))
    route(model.get_layer("output"), channels, tap(5, 2), bias=-1)
