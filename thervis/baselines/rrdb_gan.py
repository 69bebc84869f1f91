"""The GAN of Cap et al. (arXiv:1911.11341): ESRGAN with 23 RRDBs, here with one x3 stage."""

import keras
from keras import layers, ops

from thervis.backend import Tensor
from thervis.baselines.protocols import Game, Network
from thervis.models.blocks import batch_norm, conv, image_input, narrow, require_at_least
from thervis.models.starts import BOX, SHARPEN, route, scale, tap


def generator(
    size: int | None = None, channels: int = 3, blocks: int = 23, width: float = 1
) -> keras.Model:
    require_at_least(1, blocks=blocks)
    filters, growth = narrow(64, width), narrow(32, width)
    image = image_input(size, channels)
    x = first = conv(image, filters, "first")
    for number in range(1, blocks + 1):
        y = x
        for part in "abc":
            y = _dense_block(y, growth, f"rrdb{number}{part}")
        x = x + 0.2 * y
    x = layers.UpSampling2D(3, name="up")(first + conv(x, filters, "trunk"))
    x = _leaky(conv(_leaky(conv(x, filters, "up_conv")), filters, "fine"))
    return keras.Model(image, conv(x, channels, "output", dtype="float32"), name="rrdb_gan")


def _dense_block(x: Tensor, growth: int, name: str) -> Tensor:
    # ESRGAN starts these at a tenth of the usual size.
    options = {"kernel_initializer": keras.initializers.VarianceScaling(2 * 0.1**2)}
    maps = x
    for number in range(1, 5):
        grown = _leaky(conv(maps, growth, f"{name}_{number}", **options))
        maps = layers.Concatenate()([maps, grown])
    return x + 0.2 * conv(maps, x.shape[-1], f"{name}_5", **options)


def _leaky(x: Tensor) -> Tensor:
    return layers.LeakyReLU(0.2)(x)


def critic(size: int = 128, width: float = 1) -> keras.Model:
    x = image = image_input(size, 3)
    for number, filters in enumerate((64, 128, 256, 512, 512), 1):
        x = conv(x, narrow(filters, width), f"pair{number}_a")
        x = _leaky(batch_norm(x, f"pair{number}_a") if number > 1 else x)
        x = conv(x, narrow(filters, width), f"pair{number}_b", 4, strides=2)
        x = _leaky(batch_norm(x, f"pair{number}_b"))
    x = _leaky(layers.Dense(100, name="hidden")(layers.Flatten()(x)))
    return keras.Model(image, layers.Dense(1, name="score")(x), name="rrdb_gan_critic")


def start(model: keras.Model) -> None:
    """Begin as an interpolator, lifted clear of the leaky ReLUs."""
    channels = model.input.shape[-1]
    scale(model.get_layer("trunk"), 0)
    route(model.get_layer("first"), channels, SHARPEN)
    route(model.get_layer("up_conv"), channels, BOX, bias=1)
    route(model.get_layer("fine"), channels, BOX)
    route(model.get_layer("output"), channels, tap(3, 1), bias=-1)


def _relativistic(higher: Tensor, lower: Tensor) -> Tensor:
    """How far each of one batch's scores is from exceeding the other's average."""
    losses = ops.softplus(ops.mean(lower) - higher) + ops.softplus(lower - ops.mean(higher))
    return ops.mean(losses) / 2


def _critic_loss(judge: Network, real: Tensor, fake: Tensor, draw: Tensor) -> Tensor:
    return _relativistic(judge(real), judge(fake))


def _generator_loss(judge: Network, features: Network, real: Tensor, fake: Tensor) -> Tensor:
    perceptual = ops.mean(ops.abs(features(real) - features(fake)))
    pixel = ops.mean(ops.abs(real - fake)) / 2
    return perceptual + 5e-3 * _relativistic(judge(fake), judge(real)) + 1e-2 * pixel


GAME = Game(_critic_loss, _generator_loss, critic_steps=1, feature_convolutions=13)
