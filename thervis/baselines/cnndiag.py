"""CNNDiag (Cap et al., arXiv:1911.11341). Only its outline is known; the widths are assumed."""

import keras
from keras import layers

from thervis.models.blocks import (
    batch_norm,
    conv,
    dense_head,
    image_input,
    narrow,
    require_at_least,
)


def cnndiag(size: int = 224, classes: int = 28, width: float = 1) -> keras.Model:
    require_at_least(16, size=size)
    x = image = image_input(size, 3)
    for stage, filters in enumerate((32, 64, 128, 256), 1):
        for name in (f"stage{stage}_a", f"stage{stage}_b"):
            x = layers.ReLU()(batch_norm(conv(x, narrow(filters, width), name), name))
        x = layers.MaxPooling2D(2)(x)
    return keras.Model(image, dense_head(x, narrow(2048, width), classes), name="cnndiag")
