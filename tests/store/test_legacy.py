import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import thervis
from thervis import ThervisError
from thervis.images.photos import to_uint8
from thervis.store.weights import read_weights

STORED = Path(__file__).parent / "legacy"
NAMES = [
    "pi-nmd.tf1.9",
    "pi-nmd.tf2.4",
    "pi-clas.tf2.4",
    "plant-sr-visible.tf1.9",
    "plant-mc.tf1.9",
]


def recorded(name):
    arrays = np.load(STORED / f"{name}.npz")
    return [arrays[key] for key in sorted(arrays) if key != "output"], arrays["output"]


def run(model, inputs):
    batch = [one[None].astype("f4") / 255 for one in inputs]
    output = np.asarray(model(batch if len(batch) > 1 else batch[0]))[0]
    return output[::7, ::7] if output.ndim == 3 else output


@pytest.fixture
def edited(legacy, tmp_path):
    """Copies a file and lets a function change its graph and its tensors."""

    def edit(name, change):
        path = shutil.copy(legacy(name), tmp_path / "edited.h5")
        with h5py.File(path, "r+") as file:
            graph = json.loads(file.attrs["model_config"])
            change(graph["config"], file["model_weights"])
            file.attrs["model_config"] = json.dumps(graph)
        return path

    return edit


def layer(graph, name):
    return next(one for one in graph["layers"] if one["name"] == name)


@pytest.mark.parametrize("name", NAMES)
def test_the_model_computes_what_old_keras_computed(legacy, name):
    inputs, expected = recorded(name)
    assert np.abs(run(thervis.load(legacy(name), "exact").model, inputs) - expected).max() < 1e-4


def test_the_loaded_object_takes_and_returns_rgb(legacy):
    (bgr,), expected = recorded("pi-nmd.tf1.9")
    restored = thervis.load(legacy("pi-nmd.tf1.9"), "exact")(bgr[..., ::-1])
    assert np.abs(restored[::7, ::7, ::-1].astype(int) - to_uint8(expected * 255)).max() <= 1

    (bgr,), expected = recorded("pi-clas.tf2.4")
    result = thervis.load(legacy("pi-clas.tf2.4"), "exact")(bgr[..., ::-1])
    assert list(result.probabilities.values()) == pytest.approx(expected, abs=1e-5)
    assert list(result.probabilities)[::27] == ["Alexandra", "White symphonie"]


def test_an_import_keeps_the_users_corrections(legacy, cli):
    (pixels,), expected = recorded("pi-clas.tf2.4")
    names = [f"c{number}" for number in range(28)]
    source = legacy("pi-clas.tf2.4")
    assert "classes: assumed" in cli("weights", "show", source).out
    options = ["--out", "a.safetensors", "--channel-order", "RGB", "--classes", *names]
    assert "classes: set by you" in cli("weights", "import", source, *options).out
    probabilities = thervis.load("a.safetensors", "exact")(pixels).probabilities
    assert probabilities == pytest.approx(dict(zip(names, expected, strict=True)), abs=1e-5)
    assert "exists already" in cli("weights", "import", source, *options).err


def test_streams_are_told_apart_by_their_channels(edited):
    path = edited("plant-mc.tf1.9", lambda graph, _: graph["input_layers"].reverse())
    weights = read_weights(path)
    inputs, expected = recorded("plant-mc.tf1.9")
    assert weights.card.streams == ("visible", "thermal")
    assert np.abs(run(weights.build(), inputs[::-1]) - expected).max() < 1e-4


def test_the_halving_lambda_is_known_by_its_place_and_its_code_is_never_read(edited):
    def spoil(graph, _):
        layer(graph, "lambda")["config"]["function"] = ["not bytecode", None, None]

    inputs, expected = recorded("pi-nmd.tf1.9")
    model = read_weights(edited("pi-nmd.tf1.9", spoil)).build()
    assert np.abs(run(model, inputs) - expected).max() < 1e-4


def other_lambda(graph, tensors):
    layer(graph, "dropout")["class_name"] = "Lambda"


def named_function(graph, tensors):
    layer(graph, "activation")["config"]["activation"] = {"module": "os", "config": "system"}


def missing_tensor(graph, tensors):
    del tensors["conv2d_3/conv2d_3/bias:0"]


def misshapen_tensor(graph, tensors):
    missing_tensor(graph, tensors)
    tensors["conv2d_3/conv2d_3/bias:0"] = np.zeros(5, "f4")


def linked_tensor(graph, tensors):
    missing_tensor(graph, tensors)
    tensors["conv2d_3/conv2d_3/bias:0"] = h5py.ExternalLink("other.h5", "/secret")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (other_lambda, "Lambda layer 'dropout'"),
        (named_function, "'activation' has activation"),
        (missing_tensor, "conv2d_3/bias is missing"),
        (linked_tensor, "conv2d_3/bias is missing"),
        (misshapen_tensor, r"conv2d_3/bias has shape \(5,\)"),
    ],
)
def test_faults_inside_a_file_are_named(edited, change, cause):
    with pytest.raises(ThervisError, match=cause):
        thervis.load(edited("pi-nmd.tf1.9", change))


def test_failed_downloads_are_named(legacy, tmp_path):
    for content, cause in [
        (legacy("pi-nmd.tf1.9").read_bytes()[:500_000], "truncated"),
        (b"\n<!DOCTYPE html><title>Google Drive</title>", "HTML page"),
        (b"", "empty"),
    ]:
        (tmp_path / "model200.h5").write_bytes(content)
        with pytest.raises(ThervisError, match=f"model200.h5 is.* {cause}"):
            thervis.load(tmp_path / "model200.h5")
