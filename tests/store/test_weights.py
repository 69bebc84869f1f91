import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter

from thervis import ThervisError, models
from thervis.store.card import Card
from thervis.store.export import SUFFIXES, export
from thervis.store.tensors import write_tensors
from thervis.store.weights import Weights, read_weights

SMALL = {
    "pi_nmd_generator": {"size": None, "blocks": 1, "width": 0.25},
    "pi_clas": {"size": 76, "blocks": 1, "classes": 3, "width": 0.1},
    "plant_sr_generator": {"size": None, "channels": 1, "width": 0.25},
    "plant_mc": {"size": 127, "tiled": False, "classes": 3, "width": 0.1},
    "compact_deblur": {"blocks": 1},
    "compact_sr": {"blocks": 1},
}


def small(builder):
    """Random weights, an input for them, and their output."""
    model = models.BUILDERS[builder](**SMALL[builder])
    rng = np.random.default_rng(0)
    shapes = [(1, *(side or 24 for side in one.shape[1:])) for one in model.inputs]
    inputs = [rng.random(shape, "f4") for shape in shapes]
    task = "classify" if "classes" in SMALL[builder] else "deblur"
    weights = Weights.of(model, Card(task, builder, SMALL[builder]))
    return weights, inputs, np.asarray(model(inputs if len(inputs) > 1 else inputs[0]))


def test_a_saved_model_comes_back_the_same(tmp_path):
    weights, inputs, expected = small("pi_nmd_generator")
    weights.save(tmp_path / "a.safetensors")
    loaded = read_weights(tmp_path / "a.safetensors")
    assert loaded.card == weights.card
    assert np.array_equal(loaded.build()(inputs[0]), expected)


def test_a_faulty_file_never_leaves_random_weights(tmp_path):
    weights, path = small("compact_sr")[0], tmp_path / "a.safetensors"
    weights.save(path)
    whole = path.read_bytes()
    for content, cause in [(whole[:-9], "truncated"), (whole[:-9] + b"123456789", "checksum")]:
        path.write_bytes(content)
        with pytest.raises(ThervisError, match=cause):
            read_weights(path)
    write_tensors(path, weights.tensors, weights.card.to_dict() | {"format_version": 2})
    with pytest.raises(ThervisError, match="Upgrade thervis"):
        read_weights(path)
    fewer = {name: tensor for name, tensor in weights.tensors.items() if name != "stem/bias"}
    with pytest.raises(ThervisError, match="lacks the tensor stem/bias"):
        replace(weights, tensors=fewer).build()
    with pytest.raises(ThervisError, match=r"unknown network 'os\.system'"):
        replace(weights, card=replace(weights.card, builder="os.system")).build()


def run_onnx(path, inputs):
    session = onnxruntime.InferenceSession(path)
    return session.run(
        None, {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)}
    )[0]


def run_litert(path, inputs):
    runner = Interpreter(str(path)).get_signature_runner()
    by_channels = {one.shape[-1]: one for one in inputs}
    named = {
        name: by_channels[info["shape"][-1]] for name, info in runner.get_input_details().items()
    }
    return next(iter(runner(**named).values()))


@pytest.mark.parametrize("builder", SMALL)
def test_onnx_and_litert_exports_match_their_source(tmp_path, builder):
    weights, inputs, expected = small(builder)
    for format, run in (("onnx", run_onnx), ("litert", run_litert)):
        size = 24 if format == "litert" and weights.card.task != "classify" else None
        export(weights, path := tmp_path / f"a{SUFFIXES[format]}", format, size)
        assert np.abs(run(path, inputs) - expected).max() < 1e-4


def test_keras_exports_open_without_thervis(tmp_path):
    for builder in SMALL:
        weights, inputs, expected = small(builder)
        export(weights, tmp_path / f"{builder}.keras", "keras")
        np.savez(tmp_path / builder, *inputs, expected)
    script = """
import pathlib, sys
sys.modules["thervis"] = None
import keras, numpy as np
for path in pathlib.Path().glob("*.keras"):
    *inputs, expected = np.load(path.with_suffix(".npz")).values()
    output = keras.saving.load_model(path)(inputs if len(inputs) > 1 else inputs[0])
    print(np.abs(output - expected).max())
"""
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert [float(error) < 1e-5 for error in result.stdout.split()] == [True] * len(SMALL)
