import cv2
import keras
import numpy as np
import pytest
import safetensors.numpy
from keras import ops

import thervis
from thervis import ThervisError, baselines
from thervis.baselines import deblur_gan, omncnn, rrdb_gan, vgg
from thervis.baselines.blind_deconvolution import BlindDeconvolution, _centred
from thervis.data import pretrained
from thervis.data.transforms import enlarge, shrink
from thervis.metrics.quality import psnr
from thervis.store.weights import read_weights


@pytest.mark.parametrize(
    ("builder", "parameters"),
    [
        ("deblur_gan", 11_378_179),
        ("deblur_gan_critic", 2_764_737),
        ("alexnet", 58_396_060),
        ("cnndiag", 108_192_316),
        ("tcnn", 58_824_156),
        ("srcnn", 69_251),
        ("rrdb_gan", 16_661_059),
    ],
)
def test_parameter_counts_are_the_sources(builder, parameters, monkeypatch):
    monkeypatch.setattr(keras.initializers.VarianceScaling, "__call__", keras.initializers.Zeros())
    assert baselines.BUILDERS[builder]().count_params() == parameters


@pytest.mark.parametrize(
    ("builder", "options"),
    [("srcnn", {}), ("rrdb_gan", {"blocks": 1}), ("deblur_gan", {"blocks": 1})],
)
def test_restorers_start_at_their_floor(photo, builder, options):
    baselines.STARTS[builder](model := baselines.BUILDERS[builder](width=0.2, **options))
    image = floor = photo[100:196, 100:196]
    if builder != "deblur_gan":
        floor = enlarge(image := shrink(image, 32, 32))
    output = (np.asarray(model(image[None] / 127.5 - 1))[0] + 1) * 127.5
    assert psnr(floor[9:-9, 9:-9], output[9:-9, 9:-9].clip(0, 255)) > 40


def test_the_gradient_penalty_is_that_of_a_known_critic():
    real, fake = ops.ones((2, 4, 4, 3)), ops.zeros((2, 4, 4, 3))
    slope = np.array([3, 0, 4], "f4")  # of norm 5 at each pixel
    loss = deblur_gan.GAME.critic_loss(lambda x: x * slope, real, fake, 0.3)
    assert float(loss) == pytest.approx(0 - 7 / 3 + 10 * (5 - 1) ** 2, rel=1e-5)


def test_the_relativistic_loss_rewards_telling_real_from_fake():
    high, low = np.full((2, 1), 2, "f4"), np.zeros((2, 1), "f4")
    loss = rrdb_gan.GAME.critic_loss(lambda x: x, high, low, 0)
    assert float(loss) == pytest.approx(np.log1p(np.exp(-2)), rel=1e-5)


def test_the_bilateral_filter_keeps_an_edge_and_calms_noise():
    edge = np.where(np.arange(32) < 16, -0.5, 0.5)[None, None, :, None] * np.ones((1, 32, 1, 3))
    noisy = (edge + np.random.default_rng(0).normal(0, 0.03, edge.shape)).astype("f4")
    errors = np.asarray(omncnn._bilateral(noisy)) - edge
    assert errors.std() < 0.015
    assert np.abs(errors).max() < 0.1


def test_the_machines_head_separates_what_is_separable():
    targets = np.eye(3)[np.arange(60) % 3]
    hidden = targets @ np.random.default_rng(0).random((3, 20))
    kernel = omncnn.solve_head(hidden[:45], targets[:45], hidden[45:], targets[45:])
    assert ((hidden @ kernel).argmax(axis=1) == targets.argmax(axis=1)).all()


def test_vgg_weights_are_read_in_pytorchs_layout(tmp_path):
    kernel = np.zeros((64, 3, 3, 3), "f4")
    kernel[5, 2, 0, 1] = 1  # Output 5 copies blue from the pixel above.
    tensors = {"features.0.weight": kernel, "features.0.bias": np.zeros(64, "f4")}
    safetensors.numpy.save_file(tensors, tmp_path / "vgg")
    image = np.random.default_rng(0).random((1, 6, 6, 3), "f4")
    output = np.asarray(vgg.features(1, tmp_path / "vgg")(2 * image - 1))
    assert output[0, 1:, :, 5] == pytest.approx((image[0, :-1, :, 2] - 0.406) / 0.225, abs=1e-5)


def test_a_missing_backbone_says_how_to_get_it(dataset, tmp_path, monkeypatch):
    monkeypatch.setitem(pretrained.BACKBONES, "vgg16", "thervis/not-in-the-cache")
    with pytest.raises(ThervisError, match="thervis data fetch vgg16"):
        thervis.train("t-cnn", tmp_path / "run", data=dataset)


def test_deconvolution_undoes_some_of_a_wide_blur(photo):
    blurred = cv2.blur(photo, (25, 25))
    (sharper,) = BlindDeconvolution().estimates(blurred, [10])
    assert psnr(photo, sharper.clip(0, 255)) > psnr(photo, blurred) + 0.3


def test_centring_moves_a_kernels_shift_into_the_image(photo):
    kernel = np.zeros((31, 31), "f4")
    kernel[13, 18] = 1
    shifted = cv2.filter2D(photo, -1, kernel)
    assert np.array_equal(_centred(photo, kernel)[5:-5, 5:-5], shifted[5:-5, 5:-5])


def test_the_radiance_field_fits_each_photo_afresh(photo):
    fitter, small = baselines.FITTERS["deblur_nerf"](width=0.1), shrink(photo, 20, 24)
    early, late = fitter.estimates(small, [1, 80])
    assert psnr(small, late) > psnr(small, early) + 2
    assert np.allclose([*fitter.estimates(small, [1, 80])][1], late, atol=0.1)


@pytest.mark.parametrize(
    ("network", "options"),
    [
        ("blind-deconvolution", {"validation_images": 1}),
        ("deblurgan", {"size": 32, "blocks": 1, "adversarial_share": 0.5}),
        ("rrdb-gan", {"size": 24, "blocks": 1, "adversarial_share": 0.5}),
        ("aar", {"size": 32}),
        ("omncnn", {"size": 32, "batch": 64}),  # Its head is fitted to a whole epoch.
    ],
)
def test_a_method_trains_loads_and_is_scored(network, options, dataset, tmp_path):
    if network != "blind-deconvolution":
        options = {"width": 0.05, "batch": 4, "pretrained": False, "compiled": False} | options
    run = thervis.train(network, tmp_path / "run", data=dataset, steps=2, **options)
    assert "comparison method" in read_weights(run).card.notes[0]
    summary = thervis.evaluate(run, dataset).summary
    assert summary["top1" if "top1" in summary else "psnr"].between(0, 100).all()
