"""Grad-CAM (Selvaraju et al. 2017): where a classifier found its evidence for a class."""

import math
from collections.abc import Sequence

import cv2
import keras
import numpy as np
from keras import layers

from thervis import backend
from thervis.data.transforms import tile_places
from thervis.errors import ThervisError


class GradCam:
    """Maps at each stream's last addition, which for PI-Clas is the paper's choice."""

    def __init__(self, model: keras.Model, tiled: bool) -> None:
        self._tiled = tiled
        self._streams = [_stream(model, one) for one in model.inputs]
        logits = model.layers[-1].input
        self._head = keras.Model([stream.output for stream in self._streams], logits)

    def __call__(self, inputs: Sequence[np.ndarray], index: int) -> list[np.ndarray]:
        """For a batch of one: a map from 0 to 1 over each stream's image."""

        def run_streams(images: Sequence[backend.Tensor]) -> list[backend.Tensor]:
            pairs = zip(self._streams, images, strict=True)
            return [stream(image, training=False) for stream, image in pairs]

        def evidence(features: Sequence[backend.Tensor]) -> backend.Tensor:
            return _evidence(self._head(list(features), training=False), index)

        features = [np.asarray(one) for one in run_streams(inputs)]
        maps = []
        for stream, feature, slope in zip(
            self._streams, features, backend.slopes(evidence, features), strict=True
        ):
            cells = np.maximum(feature[0] @ slope[0].mean(axis=(0, 1)), 0)
            maps.append(_to_pixels(cells, stream))
        if self._tiled:
            slopes = backend.slopes(lambda images: evidence(run_streams(images)), inputs)
            maps = [_untile(*parts) for parts in zip(maps, inputs, slopes, strict=True)]
        return [_to_peak(one) for one in maps]


class PatchGradCam:
    """Maps at the input of a vision transformer's last attention, with a cell for each patch.

    There the class token takes its last look at the patches. Each is weighed by its own gradient,
    since the mean gradient that suits a convolution would lose which patches were attended to.
    """

    def __init__(self, model: keras.Model) -> None:
        norm = next(layer for layer in reversed(model.layers) if layer.name.endswith("_norm1"))
        cut = [norm.input, norm.output]
        self._trunk = backend.compile_forward(keras.Model(model.input, keras.ops.stack(cut)))
        self._summary = keras.Model(cut, model.get_layer("summary").output)
        # Any later rows weigh a frame's mean temperature, which has no place on a map.
        self._kernel = model.get_layer("logits").get_weights()[0][: self._summary.output.shape[1]]

    def __call__(self, inputs: Sequence[np.ndarray], index: int) -> list[np.ndarray]:
        bypass, tokens = self._trunk(inputs)
        _, slopes = backend.slopes(
            lambda cut: _evidence(self._summary(cut) @ self._kernel, index), [bypass, tokens]
        )
        maps = []
        for patches in np.maximum((tokens * slopes).sum(axis=2)[:, 1:], 0):
            cells = patches.reshape(math.isqrt(len(patches)), -1)
            cells = cv2.GaussianBlur(cells, (3, 3), 0.8, borderType=cv2.BORDER_REPLICATE)
            maps.append(_to_peak(cv2.resize(cells, inputs[0].shape[1:3])))
        return maps


def _evidence(logits: backend.Tensor, index: int) -> backend.Tensor:
    return logits[0, index] - keras.ops.mean(logits)  # Softmax ignores what all classes share.


def _to_peak(heat: np.ndarray) -> np.ndarray:
    return heat / heat.max() if heat.max() > 0 else heat


def _stream(model: keras.Model, image: backend.Tensor) -> keras.Model:
    """The network from one input to the last addition that sees no other input."""
    for layer in reversed(model.layers):
        if isinstance(layer, layers.Add) and _depends_only_on(layer.output, image, model):
            return keras.Model(image, layer.output)
    raise ThervisError("Grad-CAM needs an addition in each stream, and this network has none.")


def _depends_only_on(output: backend.Tensor, image: backend.Tensor, model: keras.Model) -> bool:
    if len(model.inputs) == 1:
        return True
    try:
        keras.Function(image, output)
    except ValueError:  # The graph is disconnected without the other input.
        return False
    return True


def _to_pixels(cells: np.ndarray, stream: keras.Model) -> np.ndarray:
    """Put each cell over the pixels that it is centred on. Unpadded layers shift them inwards."""
    span, first = 1.0, 0.0
    for layer in stream.layers:
        if isinstance(layer, layers.Conv2D | layers.MaxPooling2D | layers.AveragePooling2D):
            window = layer.kernel_size if isinstance(layer, layers.Conv2D) else layer.pool_size
            if layer.padding == "valid":
                first += span * (window[0] - 1) / 2
            span *= layer.strides[0]
    side = stream.input.shape[1]
    place = np.array([[span, 0, first], [0, span, first]])
    return cv2.warpAffine(cells, place, (side, side), borderMode=cv2.BORDER_REPLICATE)


def _untile(heat: np.ndarray, stack: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Share a map among the 25 tiles by gradient times input, and lay the tiles back out.

    The stack's first convolution mixes the tiles, so Grad-CAM alone cannot tell them apart.
    """
    places = tile_places(len(heat))
    by_tile = (*heat.shape, len(places), -1)
    pixels = stack[0].reshape(by_tile)
    contrast = pixels - np.median(pixels, axis=(0, 1, 2))
    influence = np.abs(contrast * slope[0].reshape(by_tile)).sum(axis=3)
    influence = cv2.blur(influence, (17, 17))  # about one cell of the map
    shares = influence / np.maximum(influence.sum(axis=2, keepdims=True), 1e-30)
    side = places[-1][0].stop
    total, covered = np.zeros((2, side, side), np.float32)
    for number, place in enumerate(places):
        total[place] += heat * shares[..., number]
        covered[place] += 1
    return np.maximum(total / covered, 0)
