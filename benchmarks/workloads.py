"""What the benchmark runs on: pictures, and the unchanged networks for the baselines."""

import hashlib
import json
from dataclasses import asdict, astuple, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from thervis.data.transforms import CROP, SCALE, TILE, resize
from thervis.inference.loading import from_weights
from thervis.inference.tiling import geometry
from thervis.store.card import Card
from thervis.store.export import export
from thervis.store.weights import Weights, read_weights

_FOLDER_SIDES = 64, 256  # the least and the most; a third of that for an upscaler


def at_papers_size(name: str) -> Weights:
    """PI-Clas ends in an average, so its weights work at any size."""
    weights = read_weights(name)
    if (card := weights.card).builder != "pi_clas":
        return weights
    return replace(
        weights, card=replace(card, size=CROP, arguments=card.arguments | {"size": CROP})
    )


def bare_inputs(card: Card) -> list[np.ndarray]:
    """Grey levels at the papers' size, for each of the network's inputs."""
    side = card.size or (TILE if card.task == "upscale" else CROP + -CROP % card.side_multiple)
    depths = [(3 if one == "visible" else 1) * (25 if card.tiled else 1) for one in card.streams]
    rng = np.random.default_rng(0)
    return [rng.integers(256, size=(1, side, side, depth), dtype=np.uint8) for depth in depths]


def exported(scratch: Path, weights: Weights, suffix: str) -> Path:
    key = hashlib.sha256(repr(weights.card).encode()).hexdigest()[:8]
    return scratch / "networks" / f"{Path(weights.source).stem}-{key}{suffix}"


def pictures(scratch: Path, name: str, amount: str) -> Path:
    """A folder with a subfolder of files for each of the network's streams."""
    return scratch / "pictures" / name / amount


def prepare(scratch: Path, name: str, amounts: set[str]) -> None:
    """Export the network, fill thervis's cache, and write the pictures."""
    weights = read_weights(name)
    upscalers = [read_weights(one) for one in weights.card.upscalers.values() if one != "bicubic"]
    for one in (weights, at_papers_size(name), *upscalers):
        for precision in ("auto", "fast"):
            from_weights(one, precision)
        if not (facts := exported(scratch, one, ".facts")).exists():
            for format in ("keras", "onnx"):
                export(one, exported(scratch, one, f".{format}"), format)
            is_restorer = one.card.task != "classify"
            shape = asdict(geometry(one.build().get_config())) if is_restorer else {}
            facts.write_text(json.dumps(shape))
    for amount in amounts:
        if not (folder := pictures(scratch, name, amount)).exists():
            _write_pictures(folder, weights.card, amount)


def _write_pictures(folder: Path, card: Card, amount: str) -> None:
    """scikit-learn's two photos, resized. A frame is simulated from a photo's brightness."""
    from sklearn.datasets import load_sample_images

    photos, is_upscaler = load_sample_images().images, card.task == "upscale"
    mixed = np.random.default_rng(0).integers(*_FOLDER_SIDES, (200, 2), endpoint=True)
    sizes = {
        "one": [[TILE if is_upscaler else CROP] * 2],
        "folder": (mixed // (SCALE if is_upscaler else 1)).tolist(),
        "12mp": [[3000, 4000]],
    }[amount]
    low, high = astuple(card.thermal_window) if card.thermal_window else (20, 30)
    for stream in card.streams:
        (folder / stream).mkdir(parents=True)
        for number, size in enumerate(sizes):
            photo, path = resize(photos[number % 2], *size), folder / stream / f"{number:03}"
            if stream == "visible":
                Image.fromarray(photo).save(path.with_suffix(".jpg"), quality=92)
            else:
                shares = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) / np.float32(255)
                Image.fromarray(low + (high - low) * shares).save(path.with_suffix(".tiff"))
