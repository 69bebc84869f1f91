"""DeblurGAN (Kupyn et al., arXiv:1711.07064)."""

from typing import Any

import keras
from keras import layers, ops

from thervis import backend
from thervis.backend import Tensor
from thervis.baselines.protocols import Game, Network
from thervis.models.blocks import conv, image_input, narrow, reflect, require_at_least
from thervis.models.starts import scale


def generator(size: int | None = None, blocks: int = 9, width: float = 1) -> keras.Model:
    require_at_least(0, blocks=blocks)
    image = image_input(size, 3)
    x = _norm_relu(_conv(reflect(image, 3), narrow(64, width), "stem", 7))
    for number, filters in enumerate((128, 256), 1):
        x = layers.ZeroPadding2D(1)(x)
        x = _norm_relu(_conv(x, narrow(filters, width), f"down{number}", 3, strides=2))
    for number in range(1, blocks + 1):
        y = _norm_relu(_conv(reflect(x, 1), x.shape[-1], f"block{number}_conv1", 3))
        y = _conv(reflect(layers.Dropout(0.5)(y), 1), x.shape[-1], f"block{number}_conv2", 3)
        x = x + _norm(y)
    for number, filters in enumerate((128, 64), 1):
        up = layers.Conv2DTranspose(
            narrow(filters, width), 3, 2, "same", kernel_initializer=_normal(), name=f"up{number}"
        )
        x = _norm_relu(up(x))
    x = _conv(reflect(x, 3), 3, "output", 7, activation="tanh", dtype="float32")
    return keras.Model(image, ops.clip(image + x, -1, 1), name="deblur_gan")


def critic(size: int = 256, width: float = 1) -> keras.Model:
    x = image = image_input(size, 3)
    for number, (filters, stride) in enumerate(((64, 2), (128, 2), (256, 2), (512, 1)), 1):
        x = layers.ZeroPadding2D(2)(x)
        x = _conv(x, narrow(filters, width), f"conv{number}", 4, strides=stride)
        x = layers.LeakyReLU(0.2)(_norm(x) if number > 1 else x)
    x = _conv(layers.ZeroPadding2D(2)(x), 1, "score", 4)
    return keras.Model(image, x, name="deblur_gan_critic")


def start(model: keras.Model) -> None:
    scale(model.get_layer("output"), 0)


def _normal() -> keras.Initializer:
    return keras.initializers.RandomNormal(stddev=0.02)


def _conv(x: Tensor, filters: int, name: str, kernel: int, **options: Any) -> Tensor:
    return conv(x, filters, name, kernel, padding="valid", kernel_initializer=_normal(), **options)


def _norm(x: Tensor) -> Tensor:
    """Instance norm with no scale or offset."""
    return layers.GroupNormalization(-1, epsilon=1e-5, center=False, scale=False)(x)


def _norm_relu(x: Tensor) -> Tensor:
    return layers.ReLU()(_norm(x))


def _critic_loss(judge: Network, real: Tensor, fake: Tensor, blend: Tensor) -> Tensor:
    """WGAN-GP. As in the released code, the slope's norm is over the channels of each pixel."""
    slope = backend.slope(lambda images: ops.sum(judge(images)), blend * real + (1 - blend) * fake)
    penalty = ops.square(ops.sqrt(ops.sum(ops.square(slope), axis=-1) + 1e-12) - 1)
    return ops.mean(judge(fake)) - ops.mean(judge(real)) + 10 * ops.mean(penalty)


def _generator_loss(judge: Network, features: Network, real: Tensor, fake: Tensor) -> Tensor:
    return 100 * ops.mean(ops.square(features(real) - features(fake))) - ops.mean(judge(fake))


GAME = Game(_critic_loss, _generator_loss, critic_steps=5, feature_convolutions=7)
