"""Geometric and camera transforms. Each is a pure function of an image and, if random, a seed."""

import math
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from thervis.data.blur import Seed
from thervis.errors import ThervisError
from thervis.images.photos import to_uint8

type Filter = Literal["area", "nearest", "bilinear", "bicubic", "lanczos"]

CROP = 300  # the side of the papers' images, and so the scale of their blur
SCALE = 3  # how much super-resolution enlarges
TILE = 200  # the side of PlantMC's tiles, and of the images that PlantSR enlarges for it
VARIANTS = 8  # four quarter turns, each with and without a flip


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize by area average when shrinking and bicubically when enlarging."""
    if image.shape[:2] == (height, width):
        return image
    shrinking = height <= image.shape[0] and width <= image.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=method)


def enlarge(image: np.ndarray, scale: int = SCALE) -> np.ndarray:
    """Bicubic enlargement: the floor for super-resolution."""
    return resize(image, image.shape[0] * scale, image.shape[1] * scale)


def shrink(image: np.ndarray, height: int, width: int, method: Filter = "area") -> np.ndarray:
    """Shrink with a named filter. All but `nearest` are anti-aliased."""
    if method == "area":
        return resize(image, height, width)
    return np.asarray(
        Image.fromarray(image).resize((width, height), Image.Resampling[method.upper()])
    )


def fit_short_side(image: np.ndarray, least: int, most: int) -> np.ndarray:
    """Resize, keeping the shape, so that the short side lies between two lengths."""
    short = min(image.shape[:2])
    factor = min(max(short, least), most) / short
    return resize(image, round(image.shape[0] * factor), round(image.shape[1] * factor))


def centre_crop(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """The middle of an image; all of a side that is shorter than asked."""
    top, left = max(image.shape[0] - height, 0) // 2, max(image.shape[1] - width, 0) // 2
    return image[top : top + height, left : left + width]


def centre_square(image: np.ndarray, size: int) -> np.ndarray:
    """The largest centred square, resized to `size`."""
    short = min(image.shape[:2])
    return resize(centre_crop(image, short, short), size, size)


def random_crop(image: np.ndarray, seed: Seed, size: int) -> np.ndarray:
    """A square from anywhere in the image, which is mirrored outwards if it is too small."""
    missing = [(0, max(size - side, 0)) for side in image.shape[:2]]
    if any(after for _, after in missing):
        image = np.pad(image, missing + [(0, 0)] * (image.ndim - 2), mode="symmetric")
    top, left = np.random.default_rng(seed).integers(np.subtract(image.shape[:2], size - 1))
    return image[top : top + size, left : left + size]


def turn_and_flip(image: np.ndarray, variant: int) -> np.ndarray:
    """One of the eight `VARIANTS` of the papers' augmentation; 0 changes nothing."""
    image = np.ascontiguousarray(image)
    if variant % 2:
        image = cv2.transpose(image)
    flip = (None, 1, 0, -1)[variant // 2]
    return image if flip is None else cv2.flip(image, flip)


def random_view(image: np.ndarray, seed: Seed, size: int, least_area: float) -> np.ndarray:
    """A zoomed, shifted, tilted and slightly squeezed view of the centre square."""
    rng = np.random.default_rng(seed)
    height, width = image.shape[:2]
    side = min(height, width) * math.sqrt(rng.uniform(least_area, 1))
    squeeze = math.exp(rng.uniform(-0.15, 0.15))
    angle = rng.uniform(-1, 1) * (1 - least_area) * math.pi / 4
    centre = np.array([width - 1, height - 1]) / 2
    centre += rng.uniform(-0.5, 0.5, 2) * (min(height, width) - side)
    # Warp at a whole multiple of the size, then average down, because warping does not anti-alias.
    fine = size * max(round(side / size), 1)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    linear = turn * (squeeze, 1 / squeeze) * (side / fine)
    to_source = np.column_stack([linear, centre - linear.sum(axis=1) * (fine - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(image, to_source, (fine, fine), None, flags, cv2.BORDER_REFLECT_101)
    return resize(view, size, size)


def relight(photo: np.ndarray, seed: Seed, strength: float) -> np.ndarray:
    """Vary exposure, contrast, saturation and white balance."""
    rng = np.random.default_rng(seed)
    exposure, contrast, saturation = np.exp(rng.uniform(-strength, strength, 3))
    balance = np.exp(rng.uniform(-strength, strength, (3, 1)) / 4)
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    affine = np.column_stack([contrast * mix, np.full(3, (1 - contrast) * 128)])
    return cv2.transform(photo, exposure * balance * affine)


def add_noise(photo: np.ndarray, seed: Seed, sigma: float) -> np.ndarray:
    """Add Gaussian sensor noise of `sigma` grey levels."""
    noise = np.random.default_rng(seed).standard_normal(photo.shape, np.float32)
    return to_uint8(photo + sigma * noise)


def compress(photo: np.ndarray, quality: int) -> np.ndarray:
    """The photo after saving as JPEG."""
    bgr = cv2.cvtColor(photo, cv2.COLOR_RGB2BGR)
    _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))


def stack_tiles(image: np.ndarray) -> np.ndarray:
    """Cut 600 x 600 x C into 25 half-overlapping tiles and stack them as 200 x 200 x 25C.

    Tiles run left to right and then top to bottom, each keeping its channels together.
    """
    image = np.asarray(image)
    if image.ndim not in (2, 3) or image.shape[:2] != (TILE * SCALE, TILE * SCALE):
        raise ThervisError(f"Tile stacking takes a 600 x 600 image, not shape {image.shape}.")
    return cut_tiles(image)


def cut_tiles(square: np.ndarray) -> np.ndarray:
    """`stack_tiles` for any side that divides by 6."""
    channels = np.atleast_3d(square)
    return np.concatenate([channels[place] for place in tile_places(len(square) // SCALE)], axis=2)


def tile_places(tile: int = TILE) -> list[tuple[slice, slice]]:
    """Where each tile of a stack lies in the image, which is three tiles across."""
    spans = [slice(start, start + tile) for start in range(0, tile * (SCALE - 1) + 1, tile // 2)]
    return [(rows, columns) for rows in spans for columns in spans]
