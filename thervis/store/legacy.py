"""Reading the authors' whole-model .h5 files, from TensorFlow 1.9 and 2.x."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from thervis.data.degradation import Degradation
from thervis.data.transforms import SCALE, TILE
from thervis.errors import ThervisError
from thervis.images.levels import Window
from thervis.store.card import Card, Stream
from thervis.store.legacy_graph import LAYERS, Node, translate
from thervis.store.tensors import Tensors

# Table 7 of the deblurring paper.
THERVISDB_CLASSES = (
    *("Alexandra", "Belvedere", "Blue river", "Charm of paris", "Cleopatra", "Cocktail"),
    *("Duftrausch", "Echinacea sunset", "Eleanor", "Elvis", "Fellowship", "Goldeise"),
    *("Goldfassade", "Grand classe", "Just joey", "Kerria japonica", "Margaret", "Oklahoma"),
    *("Pink perfume", "Queen elizabeth", "Rose gaujard", "Rosenau", "Roseraie du chatelet"),
    *("Spiraea salicifolia l", "Stella de oro", "Twist", "Ulrich brunner fils", "White symphonie"),
)
_STREAM_OF_CHANNELS: dict[int, Stream] = {1: "thermal", 3: "visible", 25: "thermal", 75: "visible"}
_MOST_VALUES = 500_000_000


def is_legacy(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5") or bool(h5py.is_hdf5(path))


def read_legacy(path: Path) -> tuple[Card, Tensors]:
    try:
        with h5py.File(path, "r") as file:
            if "model_config" not in file.attrs:
                raise ThervisError("it has no graph. Save the whole model with model.save")
            nodes, inputs = translate(json.loads(file.attrs["model_config"]))
            tensors = _read_tensors(file, nodes)
        return _card(nodes, inputs, path), tensors
    except ThervisError as error:
        raise ThervisError(f"{path} cannot be loaded: {error}.") from error
    except (OSError, RuntimeError) as error:
        cause = "truncated" if "truncated" in str(error) else "damaged or is not an HDF5 file"
        raise ThervisError(f"{path} is {cause}. Download it again.") from error
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise ThervisError(
            f"{path} is not a Keras 2 model that thervis can read ({error!r}). Download it again."
        ) from error


def _read_tensors(file: h5py.File, nodes: list[Node]) -> Tensors:
    tensors: Tensors = {}
    room = _MOST_VALUES
    for node in nodes:
        layer = node.pop("stored_as", None)
        roles = _roles(node)
        if not roles:
            continue
        group = _inside(file, f"model_weights/{layer}", f"the layer {layer!r}")
        stored = [
            name.decode() if isinstance(name, bytes) else name
            for name in group.attrs["weight_names"]
        ]
        by_role = {name.rpartition("/")[2].partition(":")[0]: name for name in stored}
        if extra := by_role.keys() - set(roles):
            raise ThervisError(f"its layer {layer!r} has the unexpected tensor {min(extra)!r}")
        for role in roles:
            what = f"the tensor {layer}/{role}"
            dataset = _inside(group, by_role.get(role, role), what)
            room -= dataset.size
            if dataset.external or dataset.is_virtual or dataset.dtype.kind != "f" or room < 0:
                raise ThervisError(f"{what} is too large, or is not numbers stored in the file")
            tensors[f"{node['name']}/{role}"] = np.asarray(dataset, np.float32)
    return tensors


def _roles(node: Node) -> list[str]:
    switches = {"bias": "use_bias", "gamma": "scale", "beta": "center"}
    roles = LAYERS.get(node["kind"], ((), ()))[1]
    return [role for role in roles if node["options"].get(switches.get(role), True)]


def _inside(group: h5py.Group, name: str, what: str) -> Any:
    """A member, reached without following a link to some other file on this computer."""
    for part in name.split("/"):
        if not isinstance(group.get(part, getlink=True), h5py.HardLink):
            raise ThervisError(f"{what} is missing")
        group = group[part]
    return group


def _card(nodes: list[Node], inputs: list[str], path: Path) -> Card:
    entries = [next(node for node in nodes if node["name"] == name) for name in inputs]
    shapes = [entry["options"]["shape"] for entry in entries]
    if any(len(shape) != 3 or shape[2] not in _STREAM_OF_CHANNELS for shape in shapes):
        raise ThervisError(f"its inputs, {shapes}, are neither images nor tile stacks")
    card = Card(
        "classify",
        "graph",
        {"nodes": nodes, "inputs": inputs},
        tuple(_STREAM_OF_CHANNELS[shape[2]] for shape in shapes),
        channel_order="BGR",
        degradation=Degradation("published"),
        training={"imported_from": path.name},
        notes=(
            "channel_order: assumed to be BGR, as in the authors' code.",
            "pixel_range: assumed to be 0 to 1, as in the authors' code.",
        ),
    )
    if len(set(card.streams)) != len(inputs):
        raise ThervisError("it has two inputs of one kind")
    if nodes[-1]["name"] == "probabilities":
        return _classifier_card(card, nodes, shapes)
    if len(inputs) > 1 or any(node["kind"] == "Dense" for node in nodes):
        raise ThervisError("it ends in neither an image nor a softmax")
    # A restorer is fully convolutional, so it can take any size.
    entries[0]["options"]["shape"] = [None, None, shapes[0][2]]
    up = math.prod(node["options"]["size"][0] for node in nodes if node["kind"] == "UpSampling2D")
    scale = up / math.prod(node["options"].get("strides", [1])[0] for node in nodes)
    if scale not in (1, SCALE):
        raise ThervisError(f"it scales images by {scale:g}, where 1 or {SCALE} is expected")
    return replace(card, task="deblur" if scale == 1 else "upscale")


def _classifier_card(card: Card, nodes: list[Node], shapes: list[list[int]]) -> Card:
    count = nodes[-2]["options"]["units"]
    if count == 1:
        raise ThervisError("it is a discriminator, which only serves training. Load its generator")
    if nodes[-1]["options"]["activation"] != "softmax":
        raise ThervisError("it ends in neither an image nor a softmax")
    side, tiled = shapes[0][0], shapes[0][2] > 3
    if not side or any(shape[:2] != [side, side] or (shape[2] > 3) != tiled for shape in shapes):
        raise ThervisError(f"its inputs, {shapes}, are not squares of one size")
    if count == len(THERVISDB_CLASSES):
        classes: tuple[str, ...] = THERVISDB_CLASSES
        notes = ["classes: assumed to be TherVisDb's, in alphabetical order."]
    else:
        classes = tuple(f"class_{number}" for number in range(count))
        notes = ["classes: the file has no names, so they are numbered."]
    card = replace(card, classes=classes, size=side, tiled=tiled)
    if tiled or (len(shapes) == 2 and side == TILE * SCALE):
        upscalers = {str(stream): f"plant-sr-{stream}" for stream in card.streams}
        card = replace(card, size=TILE, upscalers=upscalers)
        notes.append("upscalers: thervis's PlantSR weights stand in for the authors'.")
    if "thermal" in card.streams:
        card = replace(card, thermal_window=Window(0, 255))
        notes.append("thermal_window: assumed to be 8-bit grey levels.")
    return replace(card, notes=(*card.notes, *notes))
