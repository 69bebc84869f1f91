import keras
import numpy as np
import pytest
from keras import layers

import thervis
from thervis import backend, baselines, models
from thervis.data.transforms import centre_crop
from thervis.inference.compiler import forms, int8, runtime
from thervis.inference.compiler.forms import Compiler
from thervis.inference.compiler.graph import Conv, in_order, read_model
from thervis.inference.compiler.lowering import Lowering
from thervis.inference.compiler.passes import optimise
from thervis.inference.compiler.runtime import Program
from thervis.inference.loading import from_weights
from thervis.metrics.quality import psnr
from thervis.store.card import Card
from thervis.store.weights import Weights


def scrambled(model):
    """No bias, slope or statistic keeps a default that would hide a mistake."""
    rng = np.random.default_rng(0)
    for variable in model.weights:
        spread = 0.7 / np.sqrt(np.prod(variable.shape[:-1])) if variable.name == "kernel" else 0.1
        is_scale = variable.name in ("gamma", "moving_variance")
        variable.assign(rng.normal(is_scale, spread, variable.shape))
    return model


def other_layers():
    """What imported graphs may hold, and the papers' networks do not."""
    image = keras.Input((None, None, 3))
    x = layers.Conv2D(96, 3, use_bias=False)(layers.ZeroPadding2D(((1, 2), (2, 1)))(image))
    x = layers.BatchNormalization()(layers.LeakyReLU(0.3)(x))
    x = layers.Conv2D(96, 3, activation="sigmoid")(layers.UpSampling2D((2, 3))(x))
    x = layers.Conv2D(8, 3, padding="same")(layers.UpSampling2D(4)(layers.AveragePooling2D(2)(x)))
    x = layers.Conv2D(8, 4, 3, padding="same")(layers.Rescaling(0.5, 1)(x))
    return keras.Model(image, layers.Concatenate()([x, layers.Activation("softmax")(x)]))


NETWORKS = {
    "pi-nmd": (lambda: models.pi_nmd_generator(None, blocks=1), [(8, 8), (28, 44)]),
    "plant-sr": (lambda: models.plant_sr_generator(None), [(1, 2), (9, 14)]),
    "compact-deblur": (lambda: models.compact_deblur(blocks=1), [(16, 16), (24, 56)]),
    "compact-sr": (lambda: models.compact_sr(channels=1, blocks=1), [(2, 2), (9, 14)]),
    "pi-clas": (lambda: models.pi_clas(96, blocks=1, width=0.7), [(96, 96)]),
    "plant-mc": (lambda: models.plant_mc(127, width=0.1), [(127, 127)]),
    "dinov2": (
        lambda: models.BUILDERS["dinov2"](28, 4, ("thermal", "visible"), 3, channels=128, depth=1),
        [(28, 28)],
    ),
    "others": (other_layers, [(3, 2), (10, 7)]),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_passes_keep_the_result_up_to_the_borders(name):
    build, sizes = NETWORKS[name]
    model, rng = scrambled(build()), np.random.default_rng(1)
    programs = [
        Program.compile(Lowering(optimise(read_model(model), choice), choice).model())
        for choice in (True, False)
    ]
    for size in sizes:
        batch = [rng.uniform(-1, 1, (2, *size, one.shape[3])).astype("f4") for one in model.inputs]
        expected = np.asarray(model(batch if len(batch) > 1 else batch[0]))
        assert expected.std() > 1e-3
        for program in programs:
            np.testing.assert_allclose(program(batch), expected, atol=2e-5)


def multiplications(graph):
    spans, total = {}, 0
    for node in in_order(graph):
        span = spans[node.inputs[-1]] if node.inputs else 1
        if isinstance(node, Conv) and not node.stays_float32:  # which only thin strips do
            span *= node.strides[0]
            total += node.kernel.size / span**2
        span *= 2 if node.kind == "MaxPooling2D" else 1
        spans[node] = span / node.options.get("block_size", node.options.get("size", [1])[0])
    return total


@pytest.mark.parametrize(("name", "most"), [("pi-nmd", 0.8), ("plant-sr", 0.7), ("pi-clas", 0.8)])
def test_the_passes_cut_arithmetic(name, most):
    graph = read_model(NETWORKS[name][0]())
    optimised = optimise(graph, with_winograd=False)
    assert multiplications(optimised) < most * multiplications(graph)
    assert not {"affine", "Pad", "UpSampling2D"} & {node.kind for node in in_order(optimised)}


@pytest.mark.parametrize("name", ["pi-nmd", "plant-sr", "compact-deblur", "compact-sr"])
def test_bfloat16_spares_a_route_for_the_image(name, monkeypatch):
    """It reads the types, because a CPU without bfloat16 computes them all in float32."""
    monkeypatch.setattr(runtime, "has_bfloat16", lambda: True)
    compiled, compile_ = [], Program.compile
    monkeypatch.setattr(Program, "compile", lambda *x: compiled.append(x[0]) or compile_(*x))
    compiler = Compiler(NETWORKS[name][0](), Card("upscale", name, {}, ("thermal",)))
    assert compiler.candidates("auto") == [forms.BFLOAT16_BRANCHES]
    assert forms.INT8_BFLOAT16 not in compiler.candidates("fast")
    compiler.compile(forms.BFLOAT16_BRANCHES)

    unrounded, rounded_convolutions = set(), 0
    for op in compiled[0].get_ordered_ops():
        kind, is_float32 = op.get_type_name(), op.get_element_type() == runtime.ov.Type.f32
        parents = {one.get_node().name for one in op.input_values()}
        if is_float32 and (kind == "Parameter" or parents & unrounded):
            unrounded.add(op.name)
        rounded_convolutions += kind == "Convolution" and not is_float32
    assert compiled[0].get_result().name in unrounded
    assert rounded_convolutions >= 4


@pytest.fixture(scope="module")
def upscaler():
    arguments = {"blocks": 1}
    card = Card("upscale", "compact_sr", arguments, pixel_range=(-8, 8))
    model = scrambled(models.compact_sr(**arguments))
    model.get_layer("output").kernel.assign(model.get_layer("output").kernel / 8)
    return Weights.of(model, card)


def test_a_form_that_fails_its_check_is_not_used(upscaler, monkeypatch):
    model = upscaler.build()
    assert Compiler(model, upscaler.card).best("fast")[0] == forms.INT8
    assert not Compiler(model, upscaler.card).best("auto")[0].has_int8
    monkeypatch.setattr(int8, "_HEADROOM", 0.01)
    assert not Compiler(model, upscaler.card).best("fast")[0].has_int8


def test_keras_runs_exact_and_gpus_and_unknown_layers(upscaler, photo, monkeypatch):
    assert from_weights(upscaler, "auto").engine.name.startswith("OpenVINO")
    assert from_weights(upscaler, "exact").engine.name == "Keras"

    card = Card("upscale", "srcnn", {"width": 0.1})  # It starts with a bicubic enlargement.
    unknown = Weights.of(baselines.BUILDERS["srcnn"](width=0.1), card)
    auto, exact = (from_weights(unknown, precision) for precision in ("auto", "exact"))
    assert auto.engine.name == "Keras"
    assert np.array_equal(auto(photo[:9, :9]), exact(photo[:9, :9]))

    monkeypatch.setattr(backend, "device", lambda: backend.Device("GPU X", "mixed_bfloat16"))
    assert from_weights(upscaler, "auto").engine.name == "Keras"


@pytest.mark.parametrize("name", ["pi-nmd", "compact-deblur"])
def test_the_released_deblurring_loses_no_more_than_promised(real_data, name):
    restorers = [thervis.load(name, precision) for precision in ("exact", "auto", "fast")]
    assert restorers[2].engine.name.startswith("OpenVINO: int8")
    losses = []
    for seed, path in enumerate(sorted((real_data / "flowers28").rglob("*.jpg"))[::450]):
        sharp = centre_crop(thervis.read_image(path), 96, 96)
        exact, *others = (psnr(sharp, one(thervis.blur(sharp, seed))) for one in restorers)
        losses.append(exact - np.array(others))
    assert (np.mean(losses, axis=0) < (0.05, 0.2)).all()


def test_a_thermal_ramp_shows_no_steps():
    ramp = np.tile(np.linspace(20, 30, 700, dtype="f4"), (2, 1))
    upscaler = thervis.load("plant-sr-thermal")
    assert upscaler.engine.name.startswith("OpenVINO")
    auto, exact = upscaler(ramp), thervis.load("plant-sr-thermal", "exact")(ramp)
    assert len(np.unique(auto[3])) > 2000  # bfloat16 has 128 values for each doubling
    assert np.abs(auto - exact).mean() < 10 / 1000
