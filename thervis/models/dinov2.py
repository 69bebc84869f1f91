"""DINOv2 (Oquab et al. 2023, arXiv:2304.07193), frozen, under a small head of our own.

It uses only Keras's own layers, so that an export opens without thervis.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import cv2
import keras
import numpy as np
from keras import layers, ops

from thervis.backend import Tensor
from thervis.models.blocks import decision, image_input, require_at_least

PATCH = 14
_HEAD_WIDTH = 64  # of one attention head
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def dinov2(
    size: int = 224,
    classes: int = 28,
    streams: Sequence[str] = ("visible",),
    prototypes: int = 1,
    channels: int = 384,
    depth: int = 12,
) -> keras.Model:
    """From images of -1 to 1 to the classes' probabilities and, after them, the novelty.

    The defaults are ViT-S/14's. The layers named *_frozen_* are zero until they are filled.
    """
    require_at_least(1, classes=classes, prototypes=prototypes, depth=depth)
    require_at_least(PATCH, size=size)
    images = [image_input(size, 3 if name == "visible" else 1, name) for name in streams]
    # The streams share the backbone by passing through it as one batch.
    coloured = [x if x.shape[-1] == 3 else ops.concatenate([x] * 3, axis=-1) for x in images]
    x = _embed(ops.reshape(ops.stack(coloured, axis=1), (-1, size, size, 3)), channels)
    for number in range(depth):
        x = _block(x, f"dinov2_frozen_block{number}")
    tokens = layers.Identity(name="tokens")(_norm(x, "dinov2_frozen_norm"))
    class_tokens, patch_means = (
        layers.UnitNormalization()(ops.reshape(one, (-1, len(streams), channels)))
        for one in (tokens[:, 0], ops.mean(tokens[:, 1:], axis=1))
    )
    summary = layers.Flatten(name="summary")(ops.concatenate([class_tokens, patch_means], axis=1))
    # The backbone learnt to ignore brightness, which in a thermal frame is the temperature.
    warmth = [ops.mean(image, axis=(1, 2)) for image in images if image.shape[-1] == 1]
    features = layers.Concatenate(name="features")([summary, *warmth])
    answers = [decision(features, classes, "softmax"), _novelty(class_tokens, prototypes)]
    output = layers.Concatenate(name="answer")(answers)
    return keras.Model(images if len(images) > 1 else images[0], output, name="dinov2")


def _novelty(tokens: Tensor, prototypes: int) -> Tensor:
    """The largest of each gauge's distance from its nearest prototype. See training/head.py."""
    _, streams, channels = tokens.shape
    whiten = layers.EinsumDense("bsc,scd->bsd", (streams, channels), None, "sd", name="whitened")
    gauges = ops.concatenate([tokens, layers.UnitNormalization()(whiten(tokens))], axis=1)
    shape = 2 * streams, prototypes
    distances = layers.EinsumDense("bgc,gcp->bgp", shape, None, "gp", name="distances")(gauges)
    return ops.max(ops.min(distances, axis=2), axis=1, keepdims=True)


def _embed(image: Tensor, channels: int) -> Tensor:
    """The class token and a token for each patch, each with its position added."""
    x = layers.Rescaling((0.5 / _DEVIATION).tolist(), ((0.5 - _MEAN) / _DEVIATION).tolist())(image)
    x = layers.Conv2D(
        channels, PATCH, PATCH, kernel_initializer="zeros", name="dinov2_frozen_patches"
    )(x)
    count = x.shape[1] * x.shape[2]
    x = ops.pad(ops.reshape(x, (-1, count, channels)), ((0, 0), (1, 0), (0, 0)))
    # A dense layer on a constant 1 is a table of learned values.
    table = _dense(
        ops.ones_like(x[:, 0, :1]), (count + 1) * channels, "dinov2_frozen_positions", False
    )
    return x + ops.reshape(table, (-1, count + 1, channels))


def _block(x: Tensor, name: str) -> Tensor:
    channels = x.shape[-1]
    y = _attend(_norm(x, f"{name}_norm1"), name)
    x = layers.Add(name=f"{name}_add1")([x, _dense(y, channels, f"{name}_mix")])
    y = _dense(_norm(x, f"{name}_norm2"), 4 * channels, f"{name}_widen")
    # GELU, in the form that LiteRT recognises. TensorFlow's own uses erfc, which ONNX lacks.
    y = (y * 0.5) * (ops.erf(y * 0.5**0.5) + 1)
    y = _dense(y, channels, f"{name}_narrow")
    return layers.Add(name=f"{name}_add2")([x, y])


def _attend(x: Tensor, name: str) -> Tensor:
    _, tokens, channels = x.shape

    def by_head(role: str, order: tuple[int, ...]) -> Tensor:
        y = _dense(x, channels, f"{name}_{role}")
        return ops.transpose(
            ops.reshape(y, (-1, tokens, channels // _HEAD_WIDTH, _HEAD_WIDTH)), order
        )

    query, value = by_head("query", (0, 2, 1, 3)), by_head("value", (0, 2, 1, 3))
    y = ops.matmul(ops.softmax(ops.matmul(query, by_head("key", (0, 2, 3, 1)))), value)
    return ops.reshape(ops.transpose(y, (0, 2, 1, 3)), (-1, tokens, channels))


def _dense(x: Tensor, units: int, name: str, use_bias: bool = True) -> Tensor:
    return layers.Dense(units, use_bias=use_bias, kernel_initializer="zeros", name=name)(x)


def _norm(x: Tensor, name: str) -> Tensor:
    return layers.LayerNormalization(epsilon=1e-6, name=name)(x)


def fill_backbone(model: keras.Model, published: Mapping[str, np.ndarray]) -> None:
    """Give the model the tensors of a Hugging Face `Dinov2Model`."""
    side = model.inputs[0].shape[1] // PATCH
    depth = sum(layer.name.endswith("_add2") for layer in model.layers)
    for name, values in _converted(published, side, depth):
        model.get_layer(f"dinov2_frozen_{name}").set_weights(values)


def _converted(
    published: Mapping[str, np.ndarray], side: int, depth: int
) -> Iterator[tuple[str, list[np.ndarray]]]:
    def pair(name: str) -> list[np.ndarray]:
        return [published[f"{name}.weight"].T, published[f"{name}.bias"]]

    kernel, bias = pair("embeddings.patch_embeddings.projection")
    yield "patches", [kernel.swapaxes(0, 1), bias]
    yield "positions", [_positions(published, side).reshape(1, -1)]
    yield "norm", pair("layernorm")
    for number in range(depth):
        source = f"encoder.layer.{number}"
        # Attention's scale and the two layer scales are constants, so they fold into the kernels.
        for ours, theirs, scale in (
            ("norm1", "norm1", 1),
            ("query", "attention.attention.query", _HEAD_WIDTH**-0.5),
            ("key", "attention.attention.key", 1),
            ("value", "attention.attention.value", 1),
            ("mix", "attention.output.dense", published[f"{source}.layer_scale1.lambda1"]),
            ("norm2", "norm2", 1),
            ("widen", "mlp.fc1", 1),
            ("narrow", "mlp.fc2", published[f"{source}.layer_scale2.lambda1"]),
        ):
            yield f"block{number}_{ours}", [one * scale for one in pair(f"{source}.{theirs}")]


def _positions(published: Mapping[str, np.ndarray], side: int) -> np.ndarray:
    """The class token, then the positions resized to our grid. OpenCV's bicubic is PyTorch's."""
    table = published["embeddings.position_embeddings"][0]
    trained_side = math.isqrt(len(table) - 1)
    planes = table[1:].T.reshape(-1, trained_side, trained_side)
    resized = [cv2.resize(plane, (side, side), interpolation=cv2.INTER_CUBIC) for plane in planes]
    first = table[:1] + published["embeddings.cls_token"][0]
    return np.concatenate([first, np.reshape(resized, (len(planes), -1)).T])
