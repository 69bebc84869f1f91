"""PI-Clas, the classifier of the deblurring paper (doi:10.3390/math11184011)."""

import keras
from keras import layers

from thervis.models.blocks import (
    conv,
    decision,
    image_input,
    narrow,
    require_at_least,
    residual_block,
)


def pi_clas(size: int = 300, classes: int = 28, blocks: int = 3, width: float = 1) -> keras.Model:
    """Table 5, with `blocks` residual blocks in each of the four stages."""
    require_at_least(76, size=size)
    require_at_least(1, classes=classes, blocks=blocks)
    x = image = image_input(size, 3)
    for stage, filters in enumerate((64, 128, 128, 128), 1):
        x = conv(x, narrow(filters, width), f"stage{stage}_in1", padding="valid")
        x = conv(x, narrow(filters, width), f"stage{stage}_in2", padding="valid")
        x = layers.MaxPooling2D(2, name=f"stage{stage}_pool")(x)
        for number in range(1, blocks + 1):
            x = residual_block(x, f"stage{stage}_block{number}")
    x = decision(layers.GlobalAveragePooling2D(name="average")(x), classes, "softmax")
    return keras.Model(image, x, name="pi_clas")
