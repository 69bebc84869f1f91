"""PlantMC, the two-stream classifier of the super-resolution paper (doi:10.3390/math11010076)."""

import keras
from keras import layers

from thervis.models.blocks import decision, image_input, narrow, pooled_group, require_at_least


def plant_mc(
    size: int | None = None,
    classes: int = 28,
    tiled: bool = True,
    rbrb: bool = True,
    width: float = 1,
) -> keras.Model:
    """Table 8. It takes [thermal, visible], as 200x200 tile stacks or as 600x600 images.

    `rbrb=False` is the ablation of Table 15, which drops each RBRB's outer sum.
    """
    size = size or (200 if tiled else 600)
    require_at_least(127, size=size)
    require_at_least(1, classes=classes)
    tiles = 25 if tiled else 1
    thin, wide = narrow(64, width), narrow(128, width)
    inputs, features = [], []
    for stream, channels in (("thermal", 1), ("visible", 3)):
        x = image_input(size, tiles * channels, stream)
        inputs.append(x)
        x = pooled_group(x, thin, f"{stream}_group1", stride=2, outer_sum=rbrb)
        features.append(pooled_group(x, wide, f"{stream}_group2", stride=2, outer_sum=rbrb))
    x = layers.Concatenate(name="concatenate")(features)
    x = pooled_group(x, wide, "group3", stride=2, outer_sum=rbrb)
    x = decision(layers.Flatten(name="flatten")(x), classes, "softmax")
    return keras.Model(inputs, x, name="plant_mc")
