"""What networks cost to run, and from that how long the experiments will take."""

import math
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from thervis.data.transforms import CROP, SCALE, TILE, VARIANTS
from thervis.experiments.reproduction.plan import Run, Timed
from thervis.store.weights import build_network
from thervis.training.cards import new_card
from thervis.training.recipes import NETWORKS, resolve
from thervis.training.settings import Settings

if TYPE_CHECKING:
    import keras

ASSUMED_GFLOPS = 150  # about what two CPU cores sustain in float32
_OVERHEAD = 0.1  # minutes to build, compile and save a model
# For one iteration on a 300x300 photo, as the arithmetic that would take as long.
_FITTING_GFLOP = {"blind-deconvolution": 3, "deblur-nerf": 28}
_SHAPE_SETTINGS = ("width", "blocks", "tiled", "rbrb", "upscale")


def settings_of(run: Run) -> Settings:
    return resolve(run.network, data=["."], **dict(run.settings))


def gflop(model: keras.Model) -> float:
    """The multiplications and additions of the convolutions and dense layers, for one input."""
    total = 0
    for layer in model.layers:
        if hasattr(layer, "kernel"):
            places = layer.input if type(layer).__name__ == "Conv2DTranspose" else layer.output
            total += 2 * math.prod(layer.kernel.shape) * math.prod(places.shape[1:-1])
    return total / 1e9


def network_to_time(timed: Timed) -> keras.Model:
    run, task = timed.run, NETWORKS[timed.run.network].task
    size = TILE if task == "upscale" or run.network == "plant-mc" else CROP
    if timed.as_tested and task == "classify":
        size = settings_of(run).size
    return _build(run.network, size, _shape(run))


def training_minutes(run: Run, images: int) -> float:
    settings, network = settings_of(run), NETWORKS[run.network]
    if run.network in _FITTING_GFLOP:
        return using_minutes(run, settings.validation_images or images, CROP)
    if settings.minutes:
        return settings.minutes + _OVERHEAD
    examples = (settings.steps or 0) * settings.batch + (settings.epochs or 0) * VARIANTS * images
    size = settings.size // (SCALE if network.task == "upscale" else 1)
    passes = 3 + 2 * settings.adversarial_share * bool(network.discriminator)  # forward ones
    return _minutes(examples * passes * _gflop(run.network, size, _shape(run)))


def using_minutes(run: Run, images: int, side: int) -> float:
    """To restore images of this side, or to classify them."""
    settings = settings_of(run)
    if run.network in _FITTING_GFLOP:
        each = _FITTING_GFLOP[run.network] * (settings.width or 1) ** 2 * (settings.steps or 0)
    else:
        size = settings.size if NETWORKS[run.network].task == "classify" else side
        each = _gflop(run.network, size, _shape(run))
    return _minutes(images * each)


def _minutes(work: float) -> float:
    return work / ASSUMED_GFLOPS / 60 + _OVERHEAD / 4


def _shape(run: Run) -> tuple[tuple[str, Any], ...]:
    return tuple(setting for setting in run.settings if setting[0] in _SHAPE_SETTINGS)


@cache
def _gflop(network: str, size: int, shape: tuple[tuple[str, Any], ...]) -> float:
    return gflop(_build(network, size, shape))


def _build(network: str, size: int, shape: tuple[tuple[str, Any], ...]) -> keras.Model:
    card = new_card(resolve(network, data=["."], size=size, **dict(shape)))
    if card.task != "classify":
        padded = size + -size % card.side_multiple
        card = replace(card, arguments=card.arguments | {"size": padded})
    return build_network(card)
