"""Nonlinear motion blur: a random camera path, its kernel, and the blurred photo."""

import math
from functools import partial
from typing import Literal

import cv2
import numpy as np

from thervis.errors import ThervisError
from thervis.images.levels import Window, mapped
from thervis.images.photos import PhotoLike, as_photo

type Style = Literal["natural", "published"]
type Seed = int | np.random.Generator

POSITIONS = 2000
MAX_LENGTH = 1000
_PUBLISHED_EXPOSURES = (0.1, 0.5, 1.0)
_PUBLISHED_SHIFT = 1.75 + 1.75j  # where the authors' code puts the middle of the path


def blur(
    photo: PhotoLike,
    seed: Seed = 0,
    style: Style = "natural",
    length: float = 30,
    shake: float = 0.005,
) -> np.ndarray:
    """Blur a photo along a new random camera path of `length` pixels."""
    photo = as_photo(photo)
    # filter2D correlates, so the kernel is flipped to convolve.
    kernel, origin = _trimmed(cv2.flip(blur_kernel(seed, style, length, shake), -1))
    convolve = partial(cv2.filter2D, ddepth=-1, kernel=kernel, anchor=origin)
    if style == "natural":
        return convolve(photo, borderType=cv2.BORDER_REFLECT_101)
    blurred = convolve(_stretch(photo, cv2.CV_32F), borderType=cv2.BORDER_CONSTANT)
    return _stretch(blurred, cv2.CV_8U)


def blur_kernel(
    seed: Seed = 0, style: Style = "natural", length: float = 30, shake: float = 0.005
) -> np.ndarray:
    """A square float32 kernel that sums to 1, with its origin at the middle pixel."""
    check_blur(style, length, shake)
    rng = np.random.default_rng(seed)
    path, _ = camera_path(rng, length, shake)
    if style == "natural":
        return _spread(path - path.mean())
    middle = complex(path.real.min() + path.real.max(), path.imag.min() + path.imag.max()) / 2
    exposed = round(POSITIONS * rng.choice(_PUBLISHED_EXPOSURES))
    return _spread(path[:exposed] - middle + _PUBLISHED_SHIFT)


def check_blur(style: str, length: float, shake: float) -> None:
    if style not in ("natural", "published"):
        raise ThervisError(f"The style must be natural or published, not {style!r}.")
    if not 0 < length <= MAX_LENGTH:
        raise ThervisError(
            f"The blur length must be above 0 and at most {MAX_LENGTH}, not {length}."
        )
    if not 0 < shake <= 1:
        raise ThervisError(f"The shake must be above 0 and at most 1, not {shake}.")


def camera_path(seed: Seed, length: float, shake: float) -> tuple[np.ndarray, int]:
    """The positions of a shaking camera, as column + row * 1j, and how many jolts it had."""
    rng = np.random.default_rng(seed)
    moves = POSITIONS - 1
    step = length / moves
    pull, jolt_rate, tremor, heading = rng.uniform(0, (0.7, 0.2, 10, 2 * math.pi)).tolist()
    tremors = shake * step * tremor * rng.standard_normal(2 * moves).view(np.complex128)
    jolts = rng.random(moves) < jolt_rate * shake
    # A jolt adds twice the velocity, nearly reversed, which is a product with this factor.
    factors = np.ones(moves, np.complex128)
    factors[jolts] += 2 * np.exp(1j * (math.pi + rng.uniform(-0.5, 0.5, jolts.sum())))
    spring = shake * step * pull

    # Each move depends on the last, so this part alone cannot be an array operation.
    position, velocity = 0j, shake * complex(math.cos(heading), math.sin(heading))
    path = [position]
    for nudge, factor in zip(tremors.tolist(), factors.tolist(), strict=True):
        velocity = velocity * factor + nudge - spring * position
        velocity *= step / abs(velocity)
        position += velocity
        path.append(position)
    return np.array(path), int(jolts.sum())


def _spread(path: np.ndarray) -> np.ndarray:
    """Share each position bilinearly among its four neighbouring pixels."""
    radius = int(max(np.abs(path.real).max(), np.abs(path.imag).max())) + 1
    side = 2 * radius + 1
    right, columns = np.modf(path.real + radius)
    down, rows = np.modf(path.imag + radius)
    corner = (rows * side + columns).astype(np.intp)
    pixels = np.concatenate([corner, corner + 1, corner + side, corner + side + 1])
    shares = np.concatenate(
        [(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right]
    )
    kernel = np.bincount(pixels, shares, side * side)[: side * side] / len(path)
    return kernel.reshape(side, side).astype(np.float32)


def _trimmed(kernel: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Without its empty margins, which spares most kernels filter2D's Fourier transform."""
    radius = len(kernel) // 2
    rows, columns = (np.append(places, radius) for places in kernel.nonzero())
    top, left = int(rows.min()), int(columns.min())
    return kernel[top : rows.max() + 1, left : columns.max() + 1], (radius - left, radius - top)


def _stretch(levels: np.ndarray, depth: int) -> np.ndarray:
    """Spread from 0 to 255, unless flat, and rounded to an OpenCV type in the same pass."""
    window = Window(float(levels.min()), float(levels.max()))
    return mapped(levels, window.to_levels if window.span else float, depth)
