import numpy as np
import pytest
from PIL import Image

import thervis
from thervis import ThervisError, models
from thervis.images.levels import Window
from thervis.inference.chain import check_units
from thervis.inference.loading import from_weights
from thervis.store.card import Card
from thervis.store.weights import Weights, read_weights


def brightness_detector(weights):
    """The same network, with weights that take any bright patch as evidence for the first class."""
    tensors = {}
    for name, tensor in weights.tensors.items():
        tensors[name] = np.zeros_like(tensor)
        if tensor.ndim == 4:
            tensors[name][1, 1] = 0.5 / tensor.shape[2]
        elif tensor.ndim == 2:
            tensors[name][:, 0] = 1 / len(tensor)
    return from_weights(Weights(weights.card, tensors))


def with_patch(side, row, column):
    image = np.zeros((side, side, 3), "u1")
    image[row - 12 : row + 12, column - 12 : column + 12] = 255
    return image


def peak(heatmap):
    return np.argwhere(heatmap > 0.9).mean(axis=0)


@pytest.fixture(scope="module")
def classifier():
    arguments = {"size": 192, "blocks": 1, "classes": 2}
    card = Card("classify", "pi_clas", arguments, classes=("<b>", "other"), size=192)
    return brightness_detector(Weights.of(models.pi_clas(**arguments), card))


def test_paths_images_and_arrays_agree_and_only_the_centre_counts(
    classifier, photo, save, tmp_path
):
    expected = classifier(photo).probabilities
    wide = np.pad(photo, ((0, 0), (40, 40), (0, 0)), constant_values=255)
    for same in (save(tmp_path / "a.png", photo), Image.fromarray(photo), wide):
        assert classifier(same).probabilities == expected
    assert classifier(photo // 2).probabilities != expected


def test_a_prediction_shows_its_class_names_as_text(classifier, photo):
    html = classifier(photo)._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<b>" not in html


def test_grad_cam_peaks_on_a_planted_patch(classifier, legacy):
    imported = brightness_detector(read_weights(legacy("pi-clas.tf2.4")))
    for model, side in ((classifier, 192), (imported, 300)):
        heatmap = model(with_patch(side, 60, 130), explain=True).heatmaps["visible"]
        assert heatmap.shape == (side, side)
        assert peak(heatmap) == pytest.approx((60, 130), abs=8)


def test_grad_cam_finds_each_streams_own_patch_through_the_tile_stack(legacy):
    weights = read_weights(legacy("plant-mc.tf1.9"))
    card = weights.card.override(upscalers={"visible": "bicubic", "thermal": "bicubic"})
    model = brightness_detector(Weights(card, weights.tensors))
    frame = with_patch(200, 140, 50)[..., 0]
    heatmaps = model(with_patch(200, 50, 150), thermal=frame, explain=True).heatmaps
    assert peak(heatmaps["visible"]) == pytest.approx((150, 450), abs=36)
    assert peak(heatmaps["thermal"]) == pytest.approx((420, 150), abs=36)
    with pytest.raises(ThervisError, match="needs its thermal frame"):
        model(with_patch(200, 50, 150))


def test_frames_in_other_units_are_refused():
    celsius, window = np.linspace(22.5, 29.5, 100), Window(21, 33)
    for same_units in (celsius, celsius - 12, celsius + 15):
        check_units(same_units, window, "frame")
    for other in (celsius * 1.8 + 32, celsius + 273, celsius * 280, np.arange(256.0), celsius / 30):
        with pytest.raises(ThervisError, match="same units"):
            check_units(other, window, "frame")
    with pytest.raises(ThervisError, match="same units"):
        check_units(celsius, Window(0, 255), "frame")
    check_units(celsius, Window(10.2, 238.9), "a dark frame, upscaled as the model's were")


def test_wrong_names_say_what_is_accepted():
    with pytest.raises(ThervisError, match=r"'pi-nmb'.*pi-nmd"):
        thervis.load("pi-nmb")
    with pytest.raises(ThervisError, match="auto, exact or fast"):
        thervis.load("pi-nmd", precision="best")
