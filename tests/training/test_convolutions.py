import keras
import numpy as np
import pytest
from keras import layers, ops

from thervis import backend, models
from thervis.models.blocks import dtype_policy
from thervis.training import convolutions


def results(network, images):
    """The output, and gradients by the image and by every weight."""

    def loss(images):
        return ops.sum(ops.sin(network(images)))

    weights = network.trainable_variables
    _, slopes = backend.gradients(lambda: (loss(images), None), weights, network.variables)
    return [np.asarray(one) for one in (network(images), backend.slope(loss, images), *slopes)]


@pytest.mark.parametrize(
    ("form", "filters", "window", "padding", "factor"),
    [
        ("_by_tiles", 64, 3, "same", 1),
        ("_by_tiles", 64, 3, "valid", 1),
        ("_by_tiles", 64, 4, "same", 1),
        ("_scattered", 3, 7, "valid", 1),
        ("_scattered", 3, 4, "same", 1),
        ("_scattered", 1, 3, "same", 1),
        ("_scattered", 8, 3, "same", 2),
        ("_scattered", 8, 3, "same", 3),
        ("_scattered", 3, 4, "valid", 2),
    ],
)
def test_a_cheaper_form_has_the_same_output_and_gradients(
    form, filters, window, padding, factor, monkeypatch
):
    keras.utils.set_random_seed(0)
    x = image = keras.Input((None, None, 64))
    x = layers.UpSampling2D(factor)(x) if factor > 1 else x
    options = {"padding": padding, "activation": "tanh", "bias_initializer": "random_normal"}
    model = keras.Model(image, layers.Conv2D(filters, window, **options)(x))
    uses, original = [], getattr(convolutions, form)
    monkeypatch.setattr(convolutions, form, lambda *given: uses.append(1) or original(*given))

    images = keras.random.normal((2, 21, 27, 64), seed=0)  # Tiles fit neither side.
    cheap = convolutions.cheapened(model)
    for ours, theirs in zip(results(cheap, images), results(model, images), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=3e-5 * np.abs(theirs).max(), strict=True)
    assert uses


def test_a_whole_generator_keeps_its_variables_and_its_output():
    model = models.pi_nmd_generator(None, blocks=1, width=0.5)
    cheap = convolutions.cheapened(model)
    assert {*map(id, cheap.variables)} == {*map(id, model.variables)}
    images = keras.random.uniform((2, 96, 92, 3), seed=0)
    np.testing.assert_allclose(cheap(images), model(images), atol=1e-5)


def test_mixed_precision_keeps_its_types_and_nearly_its_gradients():
    with dtype_policy("mixed_bfloat16"):
        keras.utils.set_random_seed(0)
        model = models.pi_nmd_generator(None, blocks=0, width=0.25)
    images = keras.random.uniform((1, 16, 16, 3), seed=0)
    cheap = convolutions.cheapened(model)
    for ours, theirs in zip(results(cheap, images), results(model, images), strict=True):
        assert ours.dtype == theirs.dtype
        assert np.linalg.norm(ours - theirs) < 0.2 * np.linalg.norm(theirs)
