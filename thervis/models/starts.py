"""Starting weights for the tuned recipes: restorers begin by passing the image through.

From Keras's default start, a short run spends its whole budget learning to copy the input.
"""

from collections.abc import Callable

import keras
import numpy as np
from keras import layers

from thervis.data.transforms import SCALE, enlarge

# The papers' generators get pixels from -0.25 to 0.25, where their final tanh is nearly linear.
_TANH_GAIN = 1.012  # the least-squares correction for what bend remains

# Sharpening, nearest upsampling and two box filters make a spline that is close to bicubic.
BOX = np.full((3, 3), 1 / 9)
SHARPEN = np.outer((-0.17, 1.34, -0.17), (-0.17, 1.34, -0.17))


def start_classifier(model: keras.Model) -> None:
    """Keep the signal's variance through the unnormalised layers, and start undecided."""
    preserve_variance(model)
    for layer in model.layers:
        # An RBRB whose blocks pass their input on doubles it, and two follow each such layer.
        if "group" in layer.name and layer.name.endswith("_in2"):
            scale(layer, 0.25)
    scale(model.get_layer("logits"), 0)


def start_pi_nmd(model: keras.Model) -> None:
    preserve_variance(model, silence_blocks=False)
    for layer in model.layers:
        if layer.name.endswith("_norm2"):
            layer.gamma.assign(np.zeros(layer.gamma.shape))
    scale(model.get_layer("stem"), 4)
    # The bias lifts corrections of both signs clear of the ReLU.
    scale(model.get_layer("correction"), 0.001)
    model.get_layer("correction").bias.assign(np.full(3, 0.5))
    # The average is now (0.5 + image) / 2, which stays positive through the next ReLU.
    route(model.get_layer("mix"), 3, 2 * tap(4, 1))
    route(model.get_layer("output"), 3, _TANH_GAIN * tap(3, 1), bias=-0.5 * _TANH_GAIN)


def start_plant_sr(model: keras.Model) -> None:
    preserve_variance(model)
    channels = model.input.shape[-1]
    rbrbs = sum(layer.name.endswith("_block1_add") for layer in model.layers) // 2
    for name in ("group1_in2", "group2_in2"):
        scale(model.get_layer(name), 0.5**rbrbs)
    scale(model.get_layer("group1_in1"), 4)
    route(model.get_layer("group1_in1"), channels, 4 * tap(3, 1))
    route(model.get_layer("group1_in2"), channels, 0.5**rbrbs * SHARPEN)
    route(model.get_layer("group2_in1"), channels, BOX)
    route(model.get_layer("group2_in2"), channels, 0.5**rbrbs * BOX)
    route(model.get_layer("output"), channels, _TANH_GAIN / 4 * tap(3, 1))


def start_compact(model: keras.Model) -> None:
    preserve_variance(model)
    scale(model.get_layer("output"), 0)
    if model.name == "compact_sr":
        # Bicubic's response to one bright pixel, rearranged as a sub-pixel convolution.
        response = enlarge(tap(5, 2).astype(np.float32))
        taps = response.reshape(5, SCALE, 5, SCALE)[::-1, :, ::-1]
        identity = np.eye(model.input.shape[-1])
        kernel = model.get_layer("interpolate").kernel
        kernel.assign(np.einsum("yaxb,io->yxiabo", taps, identity).reshape(kernel.shape))


STARTS: dict[str, Callable[[keras.Model], None]] = {
    "pi_nmd_generator": start_pi_nmd,
    "pi_clas": start_classifier,
    "plant_sr_generator": start_plant_sr,
    "plant_mc": start_classifier,
    "compact_deblur": start_compact,
    "compact_sr": start_compact,
}


def preserve_variance(model: keras.Model, silence_blocks: bool = True) -> None:
    for layer in model.layers:
        if isinstance(layer, layers.Conv2D):
            is_last_in_block = silence_blocks and layer.name.endswith("_conv2")
            start = keras.initializers.VarianceScaling(
                2 if layer.activation.__name__ == "relu" else 1
            )
            layer.kernel.assign(start(layer.kernel.shape) * (0 if is_last_in_block else 1))


def scale(layer: keras.Layer, factor: float) -> None:
    layer.kernel.assign(layer.kernel * factor)


def tap(side: int, centre: int) -> np.ndarray:
    taps = np.zeros((side, side))
    taps[centre, centre] = 1
    return taps


def route(layer: keras.Layer, channels: int, taps: np.ndarray, bias: float = 0) -> None:
    """Make each of a convolution's first outputs a filtered copy of the same input channel."""
    kernel, biases = (np.array(weights) for weights in layer.get_weights())
    kernel[..., :channels] = 0
    kernel[:, :, :channels, :channels] = taps[..., None, None] * np.eye(channels)
    biases[:channels] = bias
    layer.set_weights([kernel, biases])
