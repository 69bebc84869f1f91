"""T-CNN (Wang et al. 2021, Comput. Electron. Agric. 190, 106468), with one head for its two."""

import keras
from keras import layers, ops

from thervis.backend import Tensor
from thervis.baselines.vgg import trunk
from thervis.models.blocks import decision, image_input, require_at_least

# Unit vectors make tiny logits. This lets the head learn at a rate that is safe for the trunks.
_HEAD_GAIN = 10


def tcnn(size: int = 224, classes: int = 28, width: float = 1) -> keras.Model:
    require_at_least(16, size=size)
    image = image_input(size, 3)
    area, *others = (
        layers.ReLU(dtype="float32")(trunk(image, name, width=width))
        for name in ("area", "crop", "disease")
    )
    x = ops.concatenate([_bilinear_pool(area, other) for other in others], axis=-1)
    return keras.Model(image, decision(_HEAD_GAIN * x, classes, "softmax"), name="tcnn")


def _bilinear_pool(first: Tensor, second: Tensor) -> Tensor:
    _, rows, columns, channels = first.shape
    products = ops.einsum("bhwi,bhwj->bij", first, second) / (rows * columns)
    return ops.normalize(ops.sqrt(ops.reshape(products, (-1, channels**2)) + 1e-5))
