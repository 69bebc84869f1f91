"""The attention-augmented residual network (doi:10.3906/elk-2105-115), built from its abstract."""

import keras
from keras import layers

from thervis.backend import Tensor
from thervis.models.blocks import batch_norm, conv, decision, image_input, narrow, require_at_least

_HEADS = 4


def aar(size: int = 224, classes: int = 28, width: float = 1) -> keras.Model:
    require_at_least(32, size=size)
    image = image_input(size, 3)
    x = layers.MaxPooling2D(3, 2, "same")(conv(image, narrow(64, width), "stem", 7, strides=2))
    for stage, filters in enumerate((64, 128, 256, 512), 1):
        x = _block(x, narrow(filters, width), f"stage{stage}_block1", 1 if stage == 1 else 2)
        x = _block(x, narrow(filters, width), f"stage{stage}_block2", 1)
        if stage > 2:
            x = SelfAttention(name=f"stage{stage}_attention")(x)
    x = layers.GlobalAveragePooling2D()(layers.ReLU()(batch_norm(x, "last")))
    return keras.Model(image, decision(x, classes, "softmax"), name="aar")


def _block(x: Tensor, filters: int, name: str, stride: int) -> Tensor:
    """A pre-activation residual block."""
    y = conv(layers.ReLU()(batch_norm(x, f"{name}_1")), filters, f"{name}_conv1", strides=stride)
    y = conv(layers.ReLU()(batch_norm(y, f"{name}_2")), filters, f"{name}_conv2")
    if stride > 1:
        x = conv(x, filters, f"{name}_shortcut", 1, strides=stride)
    return layers.Add(name=f"{name}_add")([x, y])


class SelfAttention(layers.Layer):
    """Adds to each position what it gathers from all the others."""

    def build(self, shape: tuple[int, ...]) -> None:
        _, rows, columns, channels = shape
        heads = (_HEADS, max(channels // _HEADS, 1))
        normal = keras.initializers.RandomNormal
        self.places = self.add_weight((rows * columns, channels), normal(0, 0.02), name="places")
        self.into = self.add_weight((3, channels, *heads), normal(0, channels**-0.5), name="into")
        self.out = self.add_weight((*heads, channels), "zeros", name="out")

    def call(self, x: Tensor) -> Tensor:
        ops = keras.ops
        tokens = ops.reshape(x, (-1, *self.places.shape)) + self.places
        query, key, value = (ops.einsum("btc,chd->bthd", tokens, self.into[at]) for at in range(3))
        gathered = ops.dot_product_attention(query, key, value)
        return x + ops.reshape(ops.einsum("bthd,hdc->btc", gathered, self.out), ops.shape(x))
