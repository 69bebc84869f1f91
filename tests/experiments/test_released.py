import csv
from pathlib import Path

import cv2
import numpy as np
import pytest

import thervis
from thervis.data.index import index
from thervis.experiments import selection
from thervis.files import digest
from thervis.store.weights import read_weights, released

with (Path(__file__).parents[2] / "weights" / "split.csv").open() as file:
    TESTED = {row["digest"] for row in csv.DictReader(file) if row["role"] == "test"}


@pytest.mark.parametrize("name", released())
def test_released_weights_are_float16_carded_and_share_one_split(name):
    weights = read_weights(name)
    assert {tensor.dtype for tensor in weights.tensors.values()} == {np.dtype("f2")}
    assert {"command", "data_licence", "device", "minutes"} < weights.card.training.keys()
    assert weights.card.scores
    assert weights.card.seen
    assert not TESTED & set(weights.card.seen)


def test_evaluation_picks_exactly_the_saved_test_fold(real_data):
    items = index([real_data / "thermal-frames"], "thermal").items
    chosen, _ = selection.test_items(read_weights("plant-sr-thermal").card, items, None)
    assert {item.digest for item in chosen} == TESTED & {item.digest for item in items}


@pytest.mark.parametrize("name", ["compact-deblur", "compact-sr-visible"])
def test_the_defaults_hold_up_outside_their_protocol(photo, save, tmp_path, name):
    save(tmp_path / "a.png", photo)
    for row in thervis.evaluate(name, tmp_path, stress=True).records():
        assert row["psnr"] > (38 if row["condition"] == "sharp" else row["floor_psnr"])


def test_a_restorers_scores_match_a_calculation_by_hand(photo, save, tmp_path):
    save(tmp_path / "a.png", crop := photo[90:210, 90:210])
    small = cv2.resize(crop, (40, 40), interpolation=cv2.INTER_AREA)
    (row,) = thervis.evaluate("plant-sr-visible", tmp_path).records()
    bicubic = cv2.resize(small, (120, 120), interpolation=cv2.INTER_CUBIC)
    assert row["floor_psnr"] == pytest.approx(cv2.PSNR(crop, bicubic), abs=1e-3)
    restored = thervis.load("plant-sr-visible", "exact")(small)
    assert row["psnr"] == pytest.approx(cv2.PSNR(crop, restored), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "dataset", "score", "least"),
    [
        ("pi-nmd", "flowers28", "gain", 0.7),
        ("compact-deblur", "flowers28", "gain", 1),
        ("plant-sr-visible", "flowers28", "gain", 1.3),
        ("compact-sr-visible", "flowers28", "gain", 1.8),
        ("compact-sr-thermal", "thermal-frames", "gain", 1),
        ("plant-sr-thermal", "thermal-frames", "gain", 0.3),
        ("pi-clas-leaves", "plantvillage-healthy", "top1", 80),
        ("pi-clas-flowers", "flowers28", "top1", 45),
    ],
)
def test_released_weights_still_work_on_real_images(
    real_data, tmp_path, name, dataset, score, least
):
    # A sample of the test fold, so the bounds are looser than the cards' scores.
    paths = [
        p for p in sorted((real_data / dataset).rglob("*.[jJ][pP][gG]")) if digest(p) in TESTED
    ]
    for path in paths[:: len(paths) // (12 if score == "gain" else 40)]:
        copy = tmp_path / path.relative_to(real_data / dataset)
        copy.parent.mkdir(exist_ok=True)
        path.copy(copy)
    assert thervis.evaluate(name, tmp_path).records()[0][score] > least
