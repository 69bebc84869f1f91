from pathlib import Path

import keras
import numpy as np
import pytest
import safetensors.numpy
import skimage.data

import thervis
from thervis import ThervisError, models
from thervis.data import pretrained
from thervis.files import digest
from thervis.models.dinov2 import fill_backbone


@pytest.fixture(scope="module")
def backbone():
    try:
        return pretrained.fetch("dinov2")
    except ThervisError as error:
        pytest.skip(str(error))


def test_the_backbone_gives_what_pytorch_gives(backbone):
    """The reference is `last_hidden_state` of transformers 5.9's Dinov2Model, on torch 2.14."""
    model = models.dinov2(size=56)
    fill_backbone(model, safetensors.numpy.load_file(backbone))
    row, column, channel = np.indices((56, 56, 3))
    pattern = (row * row * (channel + 1) + 7 * column * (3 - channel) + row * column) // 16 % 256
    tokens = keras.Model(model.input, model.get_layer("tokens").output)(pattern[None] / 127.5 - 1)
    reference = np.load(Path(__file__).with_name("dinov2-reference.npy"))
    assert np.asarray(tokens)[0, [0, 1, 7, 16]] == pytest.approx(reference, abs=1e-3)


def test_the_flower_head_names_a_dahlia_and_flags_a_cat_and_a_blank(backbone):
    flowers, photo = thervis.load("dinov2-flowers"), thervis.sample_photo()
    result = flowers(photo)
    assert ("dahlia" in result.label, result.unfamiliar) == (True, False)
    assert flowers(skimage.data.chelsea()).unfamiliar
    assert flowers(np.zeros_like(photo)).unfamiliar


def test_the_leaf_head_names_real_leaves(backbone, real_data):
    leaves = thervis.load("dinov2-leaves")
    for label in leaves.classes[:2]:
        paths = sorted((real_data / "plantvillage-healthy" / label).iterdir())
        result = leaves(next(path for path in paths if digest(path) not in leaves.card.seen))
        assert (result.label, result.unfamiliar) == (label, False)
