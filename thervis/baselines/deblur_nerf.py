"""Deblur-NeRF (Ma et al., arXiv:2111.14292), adapted from many views of a scene to one photo.

A coordinate network holds the sharp photo, and a second one a sparse kernel for each pixel. Both
are fitted to the blurred pixels, and then the first is drawn alone.
"""

from collections.abc import Iterator

import keras
import numpy as np
from keras import layers, ops

from thervis import backend
from thervis.backend import Tensor
from thervis.models.blocks import narrow

_POINTS = 9
_REACH = 15  # pixels
_RAYS = 1024
_WARM_UP = 1200  # steps without the kernel, or a fifth of a shorter fit
_DRAWN_AT_ONCE = 32_768


class DeblurNerf:
    def __init__(self, width: float = 1) -> None:
        self._field, self._kernel = _field(narrow(256, width)), _kernel_network()
        normal = np.random.default_rng(0).normal(0, 0.1, (_POINTS, 2))
        self._points = keras.Variable(normal, dtype="float32")
        self._weights = [*self._field.weights, *self._kernel.weights, self._points]
        self._optimizer = keras.optimizers.Adam(5e-4)
        self._optimizer.build(self._weights)
        self._state = [*self._weights, *self._optimizer.variables]
        self._start = [np.array(variable.numpy()) for variable in self._state]
        self._step = backend.compile_step(self._update, self._state)
        self._draw = backend.compile_forward(self._field)

    def estimates(self, photo: np.ndarray, stops: list[int]) -> Iterator[np.ndarray]:
        for variable, value in zip(self._state, self._start, strict=True):
            variable.assign(value)
        pixel = np.array(2 / max(photo.shape[:2]), np.float32)  # Places run from -1 to 1.
        places = np.indices(photo.shape[:2], np.float32).reshape(2, -1).T * pixel - 1
        colours, rng = photo.reshape(-1, 3).astype(np.float32) / 255, np.random.default_rng(0)
        for step in range(1, stops[-1] + 1):
            rays = rng.integers(len(places), size=_RAYS)
            jitter = 0.15 * rng.standard_normal((_RAYS, _POINTS, 2), np.float32)
            is_blurring = np.array(step > min(_WARM_UP, stops[-1] / 5), np.float32)
            self._step(places[rays], colours[rays], jitter, pixel * is_blurring)
            if step in stops:
                parts = np.split(places, range(_DRAWN_AT_ONCE, len(places), _DRAWN_AT_ONCE))
                drawn = np.concatenate([self._draw([part]) for part in parts])
                yield 255 * drawn.reshape(photo.shape)

    def _update(self, places: Tensor, colours: Tensor, jitter: Tensor, pixel: Tensor) -> Tensor:
        def objective() -> tuple[Tensor, Tensor]:
            points = ops.tanh(self._points) + jitter / _REACH
            repeated = ops.repeat(places[:, None], _POINTS, axis=1)
            learnt = self._kernel(ops.concatenate([points, repeated], axis=-1))
            offsets = _REACH * points + learnt[..., :2]
            sampled = self._field(ops.reshape(repeated + pixel * offsets, (-1, 2)))
            shares = ops.softmax(learnt[..., 2:], axis=1)
            blurred = ops.sum(shares * ops.reshape(sampled, (-1, _POINTS, 3)), axis=1)
            # Holding the first point on its own pixel keeps the photo from drifting.
            anchor = ops.mean(ops.abs(offsets[:, 0])) * pixel
            loss = ops.mean(ops.square(blurred - colours)) + 0.1 * anchor
            return loss, loss

        loss, slopes = backend.gradients(objective, self._weights, self._state)
        self._optimizer.apply(slopes, self._weights)
        return loss


def _field(units: int) -> keras.Model:
    place = keras.Input((2,))
    x = encoded = _encode(place, 10)
    for number in range(1, 9):
        x = _dense(x, units, number, "relu")
        if number == 5:
            x = ops.concatenate([x, encoded], axis=-1)
    return keras.Model(place, _dense(x, 3, 9, "sigmoid"))


def _kernel_network() -> keras.Model:
    """From a kernel point and a pixel's place to an offset and a weight's logit."""
    given = keras.Input((_POINTS, 4))
    x = encoded = _encode(given, 2)
    for number in range(11, 15):
        x = _dense(x, 64, number, "relu")
    x = _dense(ops.concatenate([x, encoded], axis=-1), 64, 15, "relu")
    return keras.Model(given, _dense(x, 3, 16))


def _encode(x: Tensor, bands: int) -> Tensor:
    angles = ops.concatenate([x * 2.0**band for band in range(bands)], axis=-1)
    return ops.concatenate([x, ops.sin(angles), ops.cos(angles)], axis=-1)


def _dense(x: Tensor, units: int, seed: int, activation: str | None = None) -> Tensor:
    # Seeded, so that a photo gives the same result in every process.
    return layers.Dense(units, activation, kernel_initializer=keras.initializers.HeUniform(seed))(x)
