import numpy as np
import pytest

from thervis import ThervisError, models
from thervis.data.transforms import enlarge, shrink
from thervis.metrics.quality import psnr
from thervis.models.starts import STARTS


@pytest.mark.parametrize(
    ("builder", "arguments", "parameters", "output"),
    [
        ("pi_nmd_generator", {}, 3_021_638, (300, 300, 3)),
        ("pi_nmd_discriminator", {}, 3_369_601, (1,)),
        ("pi_clas", {}, 3_733_532, (28,)),
        ("plant_sr_generator", {}, 1_002_051, (600, 600, 3)),
        ("plant_sr_generator", {"channels": 1}, 998_593, (600, 600, 1)),
        ("plant_sr_discriminator", {}, 2_086_913, (1,)),
        ("plant_sr_discriminator", {"channels": 1}, 2_085_761, (1,)),
        ("plant_mc", {}, 5_166_364, (28,)),
        ("plant_mc", {"tiled": False}, 5_326_108, (28,)),
        # A block has two convolutions and two batch norms; a class has 128 weights and a bias.
        ("pi_nmd_generator", {"blocks": 7, "size": 64}, 3_021_638 - 2 * 296_192, (64, 64, 3)),
        ("pi_clas", {"classes": 8, "size": 76}, 3_733_532 - 20 * 129, (8,)),
    ],
)
def test_parameter_counts_are_the_papers(builder, arguments, parameters, output):
    model = getattr(models, builder)(**arguments)
    assert model.count_params() == parameters
    assert model.output_shape[1:] == output


def test_the_ablation_drops_each_outer_sum_and_no_weights():
    whole, ablated = models.plant_mc(), models.plant_mc(rbrb=False)
    assert len(whole.layers) - len(ablated.layers) == 10
    assert whole.count_params() == ablated.count_params()


def test_impossible_sizes_are_refused():
    with pytest.raises(ThervisError, match="at least 76"):
        models.pi_clas(size=75)
    with pytest.raises(ThervisError, match="divides by 4"):
        models.pi_nmd_generator(size=301)


@pytest.mark.parametrize(
    "builder", ["pi_nmd_generator", "compact_deblur", "plant_sr_generator", "compact_sr"]
)
def test_tuned_restorers_start_at_their_floor(photo, builder):
    model = models.BUILDERS[builder](size=None)
    STARTS[builder](model)
    image = floor = photo[100:196, 100:196]
    if "sr" in builder:
        image = shrink(image, 32, 32)
        floor = enlarge(image)
    output = (np.asarray(model(image[None] / 510 - 0.25))[0] + 0.25) * 510
    assert psnr(floor[9:-9, 9:-9], output[9:-9, 9:-9].clip(0, 255)) > 40
