from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thervis import models
from thervis.inference.restorer import Restorer
from thervis.inference.tiling import Geometry, run_tiled
from thervis.models.starts import STARTS
from thervis.store.card import Card
from thervis.store.weights import Weights

NETWORKS = {"pi_nmd_generator": 1, "compact_deblur": 1, "plant_sr_generator": 3, "compact_sr": 3}


@pytest.fixture(scope="module", params=NETWORKS)
def restorer(request):
    """A shallow network whose random weights make use of its whole receptive field."""
    arguments = {"size": None, "blocks": 1}
    card = Card("deblur", request.param, arguments, pixel_range=(-1, 1))
    return Restorer(Weights.of(models.BUILDERS[request.param](**arguments), card))


def test_any_size_comes_back_at_its_scale(restorer, texture):
    scale = NETWORKS[restorer.card.builder]
    for height, width in [(1, 1), (2, 9), (37, 53)]:
        result = restorer(texture(0, height, width))
        assert (result.shape, result.dtype) == ((scale * height, scale * width, 3), np.uint8)


def test_tiles_leave_no_seams_unless_their_overlap_is_too_small(restorer):
    shape = restorer.geometry
    image = np.random.default_rng(0).uniform(0, 255, (3 * shape.reach + 5, 4 * shape.reach + 3, 3))

    def network(levels):
        return restorer.card.from_network(restorer.predict([levels[None]])[0])

    whole = run_tiled(network, image, shape, tile=10_000)
    for tile in (3 * shape.reach, 3 * shape.reach + 4):
        assert np.abs(run_tiled(network, image, shape, tile) - whole).max() < 0.01
    assert (
        np.abs(run_tiled(network, image, replace(shape, reach=0), 2 * shape.reach) - whole).max()
        > 1
    )


@given(
    st.integers(1, 400), st.integers(1, 400), st.sampled_from([(1, 4, 8), (3, 1, 5), (1, 8, 16)])
)
def test_tiles_cover_the_image_and_stay_small(height, width, numbers):
    shape = Geometry(*numbers)
    image = np.random.default_rng(0).integers(256, size=(height, width, 1), dtype="u1")

    def network(tile):
        assert tile.shape[0] * tile.shape[1] <= 1.3 * 96**2
        assert tile.shape[0] % shape.multiple == tile.shape[1] % shape.multiple == 0
        return tile.repeat(shape.scale, 0).repeat(shape.scale, 1)

    expected = image.repeat(shape.scale, 0).repeat(shape.scale, 1)
    assert np.array_equal(run_tiled(network, image, shape, 96), expected)


def test_one_trace_serves_every_size(restorer, texture, monkeypatch):
    restorer(texture(0, 8, 8))
    monkeypatch.setattr(restorer.model, "call", lambda *_, **__: pytest.fail("traced again"))
    for side in range(9, 29):
        restorer(texture(0, side, 9))


@pytest.fixture(scope="module")
def thermal_upscaler():
    arguments = {"channels": 1, "blocks": 1}
    STARTS["compact_sr"](model := models.compact_sr(**arguments))
    card = Card("upscale", "compact_sr", arguments, ("thermal",), pixel_range=(-1, 1))
    return Restorer(Weights.of(model, card))


def test_upscaling_keeps_the_units_whatever_they_are(thermal_upscaler, texture):
    celsius = 20 + texture(0)[..., 0].astype("f4") / 50
    result = thermal_upscaler(celsius)
    assert (result.shape, result.dtype) == ((192, 192), np.float32)
    assert np.abs(result[1::3, 1::3] - celsius).max() < 1e-3
    assert np.abs(thermal_upscaler(celsius * 100 + 4743) - (result * 100 + 4743)).max() < 0.01
    assert (thermal_upscaler(np.full((4, 4), 21.5)) == 21.5).all()


def test_dead_pixels_keep_their_values_and_spoil_nothing_else(thermal_upscaler, texture):
    clean = 6743 + 2 * texture(0)[..., 0].astype("f4")
    broken = clean.copy()
    broken[10, 10], broken[30, 30], broken[50, 50] = np.nan, 0, 65535
    result = thermal_upscaler(broken)
    is_dead = (broken != clean).repeat(3, 0).repeat(3, 1)
    np.testing.assert_array_equal(result[is_dead], np.repeat([np.nan, 0, 65535], 9))
    assert np.abs(result - thermal_upscaler(clean))[~is_dead].max() < 0.15 * np.ptp(clean)
