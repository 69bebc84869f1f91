"""Blocks that several networks share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
from keras import layers

from thervis.backend import Tensor
from thervis.errors import ThervisError


def image_input(size: int | None, channels: int, name: str = "image") -> Tensor:
    return keras.Input((size, size, channels), name=name)


def conv(x: Tensor, filters: int, name: str, kernel: int = 3, **options: Any) -> Tensor:
    """A convolution with bias: 3x3, `same` and linear unless the options say otherwise."""
    return layers.Conv2D(filters, kernel, name=name, **{"padding": "same", **options})(x)


def narrow(filters: int, width: float) -> int:
    """A layer's filters in a network of this share of the usual width."""
    return max(round(filters * width), 4)


def batch_norm(x: Tensor, name: str, **options: Any) -> Tensor:
    """With PyTorch's constants, whose statistics keep up with a short run."""
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=f"{name}_norm", **options)(x)


def reflect(x: Tensor, width: int) -> Tensor:
    # A plain operation rather than a custom layer, so that exported models need no thervis.
    return keras.ops.pad(x, ((0, 0), (width, width), (width, width), (0, 0)), mode="reflect")


def residual_block(x: Tensor, name: str) -> Tensor:
    """Table 6 of the deblurring paper, Table 7 of the super-resolution paper."""
    y = conv(x, x.shape[-1], f"{name}_conv1")
    y = layers.PReLU(shared_axes=[1, 2], name=f"{name}_prelu")(y)
    y = conv(y, x.shape[-1], f"{name}_conv2")
    return layers.Add(name=f"{name}_add")([x, y])


def rbrb(x: Tensor, name: str, outer_sum: bool = True) -> Tensor:
    """Residual blocks in a residual block: Table 6 of the super-resolution paper."""
    y = residual_block(residual_block(x, f"{name}_block1"), f"{name}_block2")
    return layers.Add(name=f"{name}_add")([x, y]) if outer_sum else y


def pooled_group(
    x: Tensor, filters: int, name: str, stride: int = 1, outer_sum: bool = True
) -> Tensor:
    """Table 5 of the super-resolution paper; PlantMC gives its second convolution stride 2."""
    x = conv(x, filters, f"{name}_in1", padding="valid")
    x = conv(x, filters, f"{name}_in2", padding="valid", strides=stride)
    x = layers.MaxPooling2D(2, name=f"{name}_pool")(x)
    return rbrb(rbrb(x, f"{name}_rbrb1", outer_sum), f"{name}_rbrb2", outer_sum)


def decision(x: Tensor, units: int, activation: str) -> Tensor:
    """The last dense layer. Its activation stands apart so that losses can use the logits."""
    x = layers.Dense(units, name="logits", dtype="float32")(x)
    return layers.Activation(activation, name="probabilities", dtype="float32")(x)


def dense_head(x: Tensor, units: int, classes: int) -> Tensor:
    """Two dense layers with dropout, as in AlexNet and VGG, and the decision."""
    x = layers.Flatten()(x)
    for name in ("dense1", "dense2"):
        x = layers.Dropout(0.5)(layers.Dense(units, "relu", name=name)(x))
    return decision(x, classes, "softmax")


def require_at_least(least: int, **arguments: int | None) -> None:
    for name, value in arguments.items():
        if value is not None and value < least:
            raise ThervisError(f"This network needs {name} of at least {least}, not {value}.")


@contextmanager
def dtype_policy(name: str) -> Iterator[None]:
    """Build layers under a policy such as mixed_bfloat16, leaving the global one as it was."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
