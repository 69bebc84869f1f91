import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import thervis
from thervis import ThervisError
from thervis.data.transforms import enlarge
from thervis.inference import loading
from thervis.store.runs import RunFolder
from thervis.store.tensors import read_tensors
from thervis.store.weights import read_weights
from thervis.training.recipes import resolve
from thervis.training.tasks import Restoration

TINY = {"size": 24, "blocks": 1, "batch": 2, "validation_images": 2}
# Compiling takes far longer than a few steps do.
BRIEF = {"compiled": False, "validation_images": 2}


def checkpoint(run):
    return read_tensors(run / "last.safetensors", 1)


def test_the_paper_recipes_are_as_published():
    for network, epochs, folds in [
        ("pi-nmd", 150, 2),
        ("pi-clas", 100, 2),
        ("plant-sr", 92, 3),
        ("plant-mc", 74, 3),
    ]:
        paper = resolve(network, recipe="paper", data="data")
        assert (paper.epochs, paper.folds, paper.batch) == (epochs, folds, 8)
        assert (paper.optimizer, paper.learning_rate, paper.precision) == ("adam", 1e-4, "float32")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"learning_rat": 1}, "Did you mean learning_rate"),
        ({"batch": "8"}, "batch must be a whole number"),
        ({"minutes": -1}, "minutes must be above 0"),
        ({"minutes": 1, "steps": 1}, "just one of"),
        ({"style": "fancy"}, "natural or published"),
        ({"fold": 5}, "0 to 4, not 5"),
        ({"size": 30}, "divide by 4"),
    ],
)
def test_wrong_settings_are_named_before_anything_is_written(dataset, tmp_path, given, message):
    with pytest.raises(ThervisError, match=message):
        thervis.train("pi-nmd", tmp_path / "run", data=dataset, **given)
    assert not (tmp_path / "run").exists()


def test_a_run_that_is_interrupted_and_killed_equals_an_unbroken_one(dataset, tmp_path):
    # With dropout and batch norm, through both phases, in new processes.
    config = tmp_path / "config.toml"
    options = TINY | {
        "width": 0.25,
        "dropout": 0.5,
        "adversarial_share": 0.7,
        "checkpoint_seconds": 0,
    }
    config.write_text("".join(f"{name} = {value}\n" for name, value in options.items()))
    unbroken = thervis.train("pi-nmd", tmp_path / "unbroken", config, data=dataset, steps=10)

    run = tmp_path / "run"
    command = [sys.executable, "-m", "thervis", "train", "pi-nmd", "--data", dataset]
    command += ["--out", run, "--steps", "10", "--config", config]
    for step, stop, status in ((1, signal.SIGINT, 130), (5, signal.SIGKILL, -9)):
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        while process.poll() is None and not (
            (run / "last.safetensors").exists() and checkpoint(run)[1]["step"] >= step
        ):
            time.sleep(0.02)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status
    assert not checkpoint(run)[1]["finished"]
    thervis.train("pi-nmd", run, config, data=dataset, steps=10)

    np.testing.assert_equal(checkpoint(run)[0], checkpoint(unbroken)[0])
    np.testing.assert_equal(read_weights(run).tensors, read_weights(unbroken).tensors)
    ours, theirs = (
        pd.read_csv(one / "history.csv").drop(columns="minutes") for one in (run, unbroken)
    )
    assert ours.equals(theirs)
    assert {path.name for path in run.glob("[!.]*")} == {
        *("settings.toml", "run.json", "split.csv", "history.csv", "curves.png", "samples"),
        *("best.safetensors", "last.safetensors"),
    }


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(dataset, tmp_path, monkeypatch):
    example = Restoration.example

    def poisoned(task, position):
        return tuple(
            x * np.float32(np.nan if position >= 6 else 1) for x in example(task, position)
        )

    monkeypatch.setattr(Restoration, "example", poisoned)
    with pytest.raises(ThervisError, match="NaN or infinity at step 4"):
        thervis.train("compact-sr", tmp_path, data=dataset, steps=9, checkpoint_seconds=0, **TINY)
    tensors, record = checkpoint(tmp_path)
    assert record["step"] == 3
    assert all(np.isfinite(tensor).all() for tensor in tensors.values())


def test_a_timed_run_fits_its_budget_and_ends_adversarially(make_dataset, tmp_path):
    data = make_dataset(tmp_path / "data", count=3, pairs=True)
    options = TINY | {"width": 0.1, "minutes": 0.03}
    run = thervis.train("plant-sr-thermal", tmp_path / "run", data=data, **options)
    record = checkpoint(run)[1]
    assert record["seconds"] >= 1.8
    assert record["history"][-1]["phase"] == "adversarial"
    assert {"pixel_loss", "adversarial_loss", "validation_floor_psnr"} < record["history"][
        -1
    ].keys()
    assert thervis.load(run)(np.eye(5)).shape == (15, 15)


@pytest.fixture(scope="module")
def classifier_run(dataset, tmp_path_factory):
    options = {"steps": 25, "size": 76, "blocks": 1, "width": 0.25, "batch": 4}
    return thervis.train("pi-clas", tmp_path_factory.mktemp("run"), data=dataset, **options)


def test_a_classifier_learns_and_is_scored_on_its_test_fold_only(classifier_run, dataset):
    result = thervis.evaluate(classifier_run, dataset)
    split = pd.read_csv(classifier_run / "split.csv").query("role == 'test'")
    assert {dataset / name for name in result.images["path"]} == set(map(Path, split["path"]))
    assert result.summary["top1"].tolist() == [100, 100]
    with pytest.raises(ThervisError, match="trained on images of fold 1"):
        thervis.evaluate(classifier_run, dataset, fold=1)
    assert str(dataset).encode() not in (classifier_run / "best.safetensors").read_bytes()


def test_a_run_folder_is_never_overwritten(classifier_run, dataset):
    before = (classifier_run / "best.safetensors").read_bytes()
    with pytest.raises(ThervisError, match="other settings"):
        thervis.train("pi-clas", classifier_run, data=dataset, steps=1)
    with pytest.raises(ThervisError, match="not a run folder"):
        thervis.train("pi-clas", classifier_run.parent, data=dataset, steps=1)
    saved = classifier_run / "settings.toml"
    settings = resolve("pi-clas", saved).to_dict()
    with (
        RunFolder(classifier_run).claim(settings, {}),
        pytest.raises(ThervisError, match="Another"),
    ):
        thervis.train("pi-clas", classifier_run, saved)
    thervis.train("pi-clas", classifier_run, saved)
    assert (classifier_run / "best.safetensors").read_bytes() == before


def test_fine_tuning_keeps_the_body_and_remembers_what_the_parent_saw(
    classifier_run, make_dataset, tmp_path
):
    data = make_dataset(tmp_path / "data", count=3, classes=("x", "y"), seed=1)
    run = thervis.train(
        "pi-clas", tmp_path / "run", data=data, start_from=classifier_run, steps=1, batch=2, **BRIEF
    )
    parent, child = read_weights(classifier_run), read_weights(run)
    assert child.card.classes == ("x", "y")
    assert child.tensors["logits/kernel"].shape == (32, 2)
    assert (
        np.abs(child.tensors["stage2_in1/kernel"] - parent.tensors["stage2_in1/kernel"]).max()
        < 1e-3
    )
    assert set(child.card.seen) > set(parent.card.seen)


def test_the_authors_models_can_be_fine_tuned(legacy, dataset, tmp_path):
    options = BRIEF | {"data": dataset, "steps": 1, "batch": 1, "validation_images": 1}
    run = thervis.train("pi-clas", tmp_path / "a", start_from=legacy("pi-clas.tf2.4"), **options)
    assert list(thervis.load(run)(dataset / "red/v0.png").probabilities) == ["blue", "green", "red"]
    source = legacy("pi-nmd.tf2.4")
    run = thervis.train("pi-nmd", tmp_path / "b", start_from=source, size=16, **options)
    before, after = (read_weights(one).tensors["conv2d_35/kernel"] for one in (source, run))
    assert 0 < np.abs(after - before).max() < 1e-3


def test_plant_mc_upscales_each_image_once(make_dataset, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        loading, "load_restorer", lambda *_: lambda x: calls.append(1) or enlarge(x)
    )
    data = make_dataset(tmp_path / "data", count=4, classes=("a", "b"), pairs=True)
    options = BRIEF | {"width": 0.1, "steps": 4, "batch": 2}
    run = thervis.train("plant-mc", tmp_path / "run", data=data, **options)
    card = read_weights(run).card
    assert len(calls) == 2 * len(card.seen) == 12
    assert 20 < card.thermal_window.low < card.thermal_window.high < 27
    with pytest.raises(ThervisError, match="same units"):
        thervis.load(run)(data / "visible/a/v0.png", thermal=np.full((9, 9), 295.0))


def test_a_model_of_8_bit_frames_refuses_degrees(make_dataset, save, tmp_path):
    data = make_dataset(tmp_path / "data", count=4, classes=("a", "b"), pairs=True)
    for seed, path in enumerate(sorted(data.rglob("*.tiff"))):
        path.unlink()
        levels = np.random.default_rng(seed).permutation(np.arange(10, 250, 2, dtype="u1"))
        save(path.with_suffix(".png"), levels.reshape(10, 12))
    options = BRIEF | {"width": 0.1, "steps": 1, "batch": 1, "upscale": "none", "size": 128}
    model = thervis.load(thervis.train("plant-mc", tmp_path / "run", data=data, **options))
    assert (model.card.thermal_window.low, model.card.thermal_window.high) == (12, 246)
    with pytest.raises(ThervisError, match="same units"):
        model(data / "visible/a/v0.png", thermal=np.linspace(20, 30, 81).reshape(9, 9))


@pytest.mark.parametrize(("options", "side"), [({"upscale": "none"}, 200), ({"tiled": False}, 600)])
def test_plant_mc_trains_untiled_too(make_dataset, tmp_path, options, side):
    data = make_dataset(tmp_path / "data", count=4, classes=("a", "b"), pairs=True)
    settings = BRIEF | {"recipe": "paper", "width": 0.1, "steps": 1, "batch": 1}
    settings |= {"upscale": "bicubic"} | options
    model = thervis.load(thervis.train("plant-mc", tmp_path / "run", data=data, **settings))
    result = model(data / "visible/a/v0.png", thermal=data / "thermal/a/t0.tiff")
    assert [view.shape for view in result.views.values()] == [(side, side), (side, side, 3)]


def test_the_steps_also_run_under_jax():
    command = [sys.executable, "-m", "pytest", "-qn0", Path(__file__).with_name("test_steps.py")]
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
