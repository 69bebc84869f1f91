"""The card of the model that a run will train."""

import platform
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from thervis.data.index import Item
from thervis.data.splits import Split, class_names
from thervis.data.transforms import SCALE
from thervis.errors import ThervisError
from thervis.images.levels import Window, repair
from thervis.images.thermal import read_thermal
from thervis.inference.chain import check_units
from thervis.store.backbone import Backbone
from thervis.store.card import Card, Stream
from thervis.training.recipes import NETWORKS
from thervis.training.settings import Settings

_LIBRARIES = ("thervis", "keras", "tensorflow", "jax", "numpy", "opencv-python-headless")
_PATH_SETTINGS = ("split", "start_from", "visible_upscaler", "thermal_upscaler")


def make_card(settings: Settings, split: Split, parent: Card | None) -> Card:
    """A new network's card or, to fine-tune, its parent's with the new classes and history."""
    card = parent or new_card(settings)
    items = [*split.train, *split.validation]
    if card.backbone:
        first = (items + split.test)[0]
        files: dict[Stream, Path | None] = {"thermal": first.frame, "visible": first.photo}
        streams = tuple(stream for stream, file in files.items() if file)
        card = replace(card, streams=streams, arguments=card.arguments | {"streams": [*streams]})
    if card.task == "classify":
        classes = class_names(
            items + split.test, settings.split_by == "group", settings.split is None
        )
        if untrained := sorted(set(classes) - {item.label for item in split.train}):
            raise ThervisError(
                f"The class {untrained[0]!r} has no training images in this split. "
                "Add images to it or remove it."
            )
        if set(classes) != set(card.classes):
            arguments = card.arguments | {"classes": len(classes)}
            card = replace(card, classes=tuple(classes), arguments=arguments)
        if "thermal" in card.streams:
            card = replace(card, thermal_window=_thermal_window(split.train, items))
    else:
        _check_patch(settings, card)
    seen = {name for item in items for name in (item.digest, item.origin)}
    inherited = parent is not None and parent.seen is None
    notes = ["Fine-tuned from weights whose training images are unknown."] if inherited else []
    if fidelity := NETWORKS[settings.network].describe(settings.pretrained):
        notes.append(f"A comparison method: {fidelity}.")
    return replace(
        card,
        degradation=settings.degradation,
        seen=tuple(sorted(seen | set(card.seen or ()))),
        training={"settings": _without_places(settings), "images": len(split.train)}
        | ({"parent": parent.training} if parent else {}),
        scores=[],
        notes=tuple(notes),
    )


def versions() -> dict[str, str]:
    installed = {one.name.lower(): one.version for one in metadata.distributions() if one.name}
    found = {name: installed[name] for name in _LIBRARIES if name in installed}
    return {"python": platform.python_version(), **found}


def new_card(settings: Settings) -> Card:
    network = NETWORKS[settings.network]
    card = Card(network.task, network.builder, {}, network.streams)
    arguments: dict[str, Any] = {"size": None}
    if network.builder == "plant_mc":
        card = _with_upscalers(card, settings)
        is_large = settings.upscale != "none" and not card.tiled
        arguments = {"size": settings.size * (SCALE if is_large else 1), "tiled": card.tiled}
        arguments["rbrb"] = settings.rbrb
    elif network.task == "classify":
        card, arguments = replace(card, size=settings.size), {"size": settings.size}
    elif network.task == "upscale":
        arguments["channels"] = 1 if network.streams == ("thermal",) else 3
    elif card.is_fitted:
        arguments = {}
    for name in ("width", "blocks", "dropout"):
        if (value := getattr(settings, name)) is not None:
            if name not in network.options:
                raise ThervisError(f"{settings.network} has no {name} setting. Remove it.")
            arguments[name] = value
    if network.frozen:
        assert network.backbone
        if not settings.pretrained:
            raise ThervisError(f"{settings.network} must be pretrained. Remove that setting.")
        card = replace(card, backbone=Backbone.named(network.backbone))
    if network.fidelity:
        card = replace(card, pixel_range=(-1.0, 1.0))
    elif settings.recipe == "tuned":
        # Centred pixels train faster. The papers' generators also need their tanh kept linear.
        card = replace(card, pixel_range=(-0.25, 0.25) if network.discriminator else (-1.0, 1.0))
    return replace(card, arguments=arguments)


def _with_upscalers(card: Card, settings: Settings) -> Card:
    upscalers = {
        "plant-sr": {"visible": settings.visible_upscaler, "thermal": settings.thermal_upscaler},
        "bicubic": {"visible": "bicubic", "thermal": "bicubic"},
    }.get(settings.upscale, {})
    tiled = settings.tiled and settings.upscale != "none"
    if tiled and settings.size % 2:
        raise ThervisError("Tile stacking needs an even size. For others, set tiled = false.")
    size = settings.size * (SCALE if settings.upscale == "done" else 1)
    return replace(card, size=size, upscalers=upscalers, tiled=tiled)


def _check_patch(settings: Settings, card: Card) -> None:
    multiple = card.side_multiple
    if card.task == "upscale":
        multiple = 6 if settings.style == "published" else 3
    if settings.size % multiple or settings.size < 16:
        raise ThervisError(
            f"The setting size must be 16 or more and divide by {multiple}, not {settings.size}."
        )


def _thermal_window(train: list[Item], everything: list[Item]) -> Window:
    """The range of the training frames, all of which must be in the same units."""

    def frame(item: Item) -> np.ndarray:
        return repair(read_thermal(item.frame or item.path))[0]

    # Values that occur in the frames, so that 8-bit frames give a window of whole numbers.
    percentile = partial(np.percentile, method="nearest")
    lows, highs = np.transpose([percentile(frame(item), [0.5, 99.5]) for item in train])
    usual = Window(float(percentile(lows, 25)), float(percentile(highs, 75)))
    for item in everything:
        check_units(frame(item), usual, item.frame)
    return Window(float(lows.min()), float(highs.max()))


def _without_places(settings: Settings) -> dict[str, Any]:
    """The settings with bare file names, because cards get shared and paths are private."""
    values = settings.to_dict()
    values |= {name: Path(values[name]).name for name in _PATH_SETTINGS if name in values}
    return values | {"data": [Path(folder).name for folder in settings.data]}
