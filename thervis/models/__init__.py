"""The networks, as functions that return Keras models. No arguments gives the paper's network."""

from collections.abc import Callable

import keras

from thervis.models.compact import compact_deblur, compact_sr
from thervis.models.dinov2 import dinov2
from thervis.models.graph import from_graph
from thervis.models.pi_clas import pi_clas
from thervis.models.pi_nmd import pi_nmd_discriminator, pi_nmd_generator
from thervis.models.plant_mc import plant_mc
from thervis.models.plant_sr import plant_sr_discriminator, plant_sr_generator

# A weight file can name these builders and no other code.
BUILDERS: dict[str, Callable[..., keras.Model]] = {
    "pi_nmd_generator": pi_nmd_generator,
    "pi_nmd_discriminator": pi_nmd_discriminator,
    "pi_clas": pi_clas,
    "plant_sr_generator": plant_sr_generator,
    "plant_sr_discriminator": plant_sr_discriminator,
    "plant_mc": plant_mc,
    "compact_deblur": compact_deblur,
    "compact_sr": compact_sr,
    "dinov2": dinov2,
    "graph": from_graph,
}
