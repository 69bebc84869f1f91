"""VGG16's convolutions (Simonyan and Zisserman 2015), which three of the methods borrow."""

from pathlib import Path

import keras
import safetensors
from keras import layers

from thervis.backend import Tensor
from thervis.models.blocks import conv, image_input, narrow

_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def trunk(image: Tensor, name: str, convolutions: int = 13, width: float = 1) -> Tensor:
    """From an image of -1 to 1 to a convolution's output before its ReLU."""
    x = layers.Rescaling(
        [0.5 / deviation for deviation in _DEVIATION],
        [(0.5 - mean) / deviation for mean, deviation in zip(_MEAN, _DEVIATION, strict=True)],
    )(image)
    place = 0  # in torchvision's list of layers, which names the published tensors
    for filters, count in _STAGES:
        for _ in range(count):
            x = conv(x, narrow(filters, width), f"{name}_vgg{place}")
            if not (convolutions := convolutions - 1):
                return x
            x, place = layers.ReLU()(x), place + 2
        x, place = layers.MaxPooling2D(2)(x), place + 1
    raise ValueError("VGG16 has 13 convolutions.")


def features(convolutions: int, file: Path) -> keras.Model:
    """The fixed network behind a perceptual loss."""
    image = image_input(None, 3)
    model = keras.Model(image, trunk(image, "perceptual", convolutions))
    fill(model, file)
    return model


def fill(model: keras.Model, file: Path) -> None:
    """Give every trunk in the model its ImageNet weights."""
    with safetensors.safe_open(file, "numpy") as tensors:
        for layer in model.layers:
            if place := layer.name.partition("_vgg")[2]:
                kernel = tensors.get_tensor(f"features.{place}.weight").transpose(2, 3, 1, 0)
                layer.set_weights([kernel, tensors.get_tensor(f"features.{place}.bias")])
