import csv
import hashlib
from dataclasses import replace

import huggingface_hub
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from ai_edge_litert.interpreter import Interpreter
from scipy.special import softmax

import thervis
from thervis import ThervisError
from thervis.data import pretrained
from thervis.data.index import index
from thervis.data.splits import split
from thervis.store.export import export
from thervis.store.weights import read_weights
from thervis.training import cards
from thervis.training.features import Extractor, Features
from thervis.training.head import fit_head
from thervis.training.recipes import kind_read, resolve

SMALL = {"size": 56, "compiled": False}


@pytest.fixture(scope="module", autouse=True)
def tiny_backbone(tmp_path_factory):
    """One random block of 64 channels in the place of the download."""
    layers = {"embeddings.patch_embeddings.projection": (64, 3, 14, 14), "layernorm": (64,)}
    block = {f"attention.attention.{role}": (64, 64) for role in ("query", "key", "value")}
    block |= {"attention.output.dense": (64, 64), "mlp.fc1": (256, 64), "mlp.fc2": (64, 256)}
    block |= {"norm1": (64,), "norm2": (64,)}
    layers |= {f"encoder.layer.0.{name}": shape for name, shape in block.items()}
    rng = np.random.default_rng(0)
    tensors = {f"encoder.layer.0.layer_scale{number}.lambda1": np.ones(64) for number in (1, 2)}
    tensors["embeddings.cls_token"] = np.zeros((1, 1, 64))
    tensors["embeddings.position_embeddings"] = rng.normal(0, 0.01, (1, 10, 64))
    for name, shape in layers.items():
        tensors[f"{name}.weight"] = rng.normal(len(shape) == 1, 0.05, shape)
        tensors[f"{name}.bias"] = np.zeros(shape[0])
    path = tmp_path_factory.mktemp("hub") / "model.safetensors"
    safetensors.numpy.save_file({name: one.astype("f4") for name, one in tensors.items()}, path)

    def from_cache(*_, local_files_only, **__):
        assert local_files_only
        return path

    def tiny_card(settings, new_card=cards.new_card):
        card = new_card(settings)
        return replace(card, arguments=card.arguments | {"channels": 64, "depth": 1})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(huggingface_hub, "hf_hub_download", from_cache)
        patch.setattr(cards, "new_card", tiny_card)
        patch.setitem(pretrained.CHECKSUMS, "dinov2", hashlib.sha256(path.read_bytes()).hexdigest())
        yield path


@pytest.fixture(scope="module")
def plants(make_dataset, tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("plants"), count=14)


@pytest.fixture(scope="module")
def run(plants, tmp_path_factory):
    return thervis.train("dinov2", tmp_path_factory.mktemp("head") / "run", data=plants, **SMALL)


def test_a_head_learns_and_is_stored_without_its_backbone(run, plants):
    weights = read_weights(run)
    assert {name.split("/")[0] for name in weights.tensors} == {"logits", "whitened", "distances"}
    assert weights.card.training["validation"]["top1"] == 100
    assert "validation_top1" in (run / "history.csv").read_text()
    result = thervis.evaluate(run, plants)
    assert result.summary["top1"].tolist() == [100, 100]
    assert result.images["unfamiliar"].mean() < 0.3


def test_an_evaluation_gives_the_share_that_is_flagged(run, save, texture, tmp_path):
    save(tmp_path / "blue" / "blank.png", np.full((64, 64, 3), 255, "u1"))
    for seed in range(3):
        save(tmp_path / "red" / f"{seed}.png", texture(500 + seed, tint=(90, 0, 0)))
    result = thervis.evaluate(run, tmp_path)
    sharp = result.images[result.images["condition"] == result.summary["condition"][0]]
    assert sharp["unfamiliar"].tolist() == [True, False, False, False]
    assert result.summary["flagged"][0] == 25


def test_a_strange_photo_is_flagged_everywhere(cli, run, plants, save, tmp_path):
    save(tmp_path / "in" / "blank.png", blank := np.full((40, 40, 3), 255, "u1"))
    (plants / "red" / "v0.png").copy(tmp_path / "in" / "red.png")
    result = thervis.load(run)(blank)
    assert result.unfamiliar
    assert result.probability <= 0.5
    assert sum(result.probabilities.values()) == pytest.approx(1)
    assert "unlike any class" in result._repr_html_()

    options = "--weights", run, "--top", 2, "--csv", "a.csv", "--explain", "maps"
    lines = cli("classify", "in", *options).out.splitlines()
    assert [line.split("\t")[1].split()[0] for line in lines] == ["unlike", "red"]
    header, *rows = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert header[:3] + header[5:] == ["path", "label", "probability", "unfamiliar", "novelty"]
    assert [row[5] for row in rows] == ["True", "False"]
    assert len([*(tmp_path / "maps").glob("*.png")]) == 2


def test_the_map_lies_over_the_evidence(run):
    photo = np.full((56, 56, 3), (180, 90, 90), "u1")
    photo[28:, :28] = 90, 90, 180
    result = thervis.load(run)(photo, explain=True)
    heat = result.heatmaps["visible"]
    assert result.label == "red"
    assert heat[-1, 0] < 0.2
    assert min(heat[0, 0], heat[0, -1], heat[-1, -1]) > 0.8


def test_pairs_are_found_and_temperature_alone_tells_them_apart(texture, save, tmp_path):
    for name, warmth in (("cool", 20), ("warm", 24)):
        for number in range(8):
            seed = 100 * warmth + number
            save(tmp_path / "set" / "visible" / name / f"{number}.png", texture(seed))
            frame = warmth + texture(seed + 50)[..., 0].astype("f4") / 80
            save(tmp_path / "set" / "thermal" / name / f"{number}.tiff", frame)
    model = thervis.load(thervis.train("dinov2", tmp_path / "run", data=tmp_path / "set", **SMALL))
    assert model(texture(1), frame - 4).label == "cool"
    result = model(texture(1), frame, explain=True)
    assert result.label == "warm"
    assert list(result.heatmaps) == ["thermal", "visible"]
    assert kind_read(resolve("dinov2", data=tmp_path / "set", reads="photo")) == "photo"
    with pytest.raises(ThervisError, match="different kinds"):
        kind_read(resolve("dinov2", data=[tmp_path / "set", tmp_path / "set" / "visible"]))


def test_exports_hold_the_backbone_and_give_the_novelty(run, texture, tmp_path):
    photo = texture(5, 56, 56, tint=(90, 0, 0))
    result, batch = thervis.load(run, "exact")(photo), photo[None] / np.float32(127.5) - 1
    expected = pytest.approx([*result.probabilities.values(), result.novelty], abs=1e-3)
    export(read_weights(run), path := tmp_path / "a.onnx", "onnx")
    assert onnxruntime.InferenceSession(path).run(None, {"visible": batch})[0][0] == expected
    export(read_weights(run), path := tmp_path / "a.tflite", "litert")
    (output,) = Interpreter(str(path)).get_signature_runner()(visible=batch).values()
    assert output[0] == expected


def test_a_head_runs_only_on_its_own_backbone(run, plants, tiny_backbone, tmp_path, monkeypatch):
    with pytest.raises(ThervisError, match="fitted afresh"):
        thervis.train("pi-clas", tmp_path / "run", data=plants, start_from=run)
    (changed := tmp_path / "changed").write_bytes(tiny_backbone.read_bytes()[:-4] + b"1234")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: changed)
    with pytest.raises(ThervisError, match=r"damaged.*thervis data fetch dinov2"):
        thervis.load(run)
    monkeypatch.setitem(pretrained.CHECKSUMS, "dinov2", "a later release's")
    with pytest.raises(ThervisError, match="fitted on other weights"):
        thervis.load(run)


def test_a_missing_backbone_says_what_to_fetch(run, plants, tmp_path, monkeypatch):
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", huggingface_hub.file_download.hf_hub_download
    )
    monkeypatch.setitem(pretrained.BACKBONES, "dinov2", "thervis/not-in-the-cache")
    for use in (lambda: thervis.load(run), lambda: thervis.train("dinov2", tmp_path, data=plants)):
        with pytest.raises(ThervisError, match="thervis data fetch dinov2"):
            use()


@pytest.mark.parametrize(("budget", "views"), [({"steps": 3}, 18), ({"minutes": 1e-9}, 12)])
def test_a_budget_takes_fair_shares_and_a_resumed_run_repeats_nothing(
    budget, views, plants, tmp_path
):
    settings, parts = (
        resolve("dinov2", data=plants, size=28, batch=6, **budget),
        split(index([plants]).items),
    )
    card = cards.make_card(settings, parts, None)
    train, _ = Extractor(settings, card, lambda x: x[0].mean(axis=(1, 2)), tmp_path)(parts)
    assert np.bincount(train.labels).tolist() == [views // 3] * 3
    assert train.is_blurred.mean() == 0.5
    again, _ = Extractor(settings, card, None, tmp_path)(parts)
    assert np.array_equal(again.values, train.values)
    del parts.train[0]
    resumed, fresh = (
        Extractor(settings, card, lambda x: x[0].mean(axis=(1, 2)), cache)(parts)[0]
        for cache in (tmp_path, tmp_path / "empty")
    )
    assert np.array_equal(resumed.values, fresh.values)


def clouds(count, noise, seed, classes=(0, 1, 2)):
    """Unit features around one axis for each class."""
    labels = np.tile(classes, count)
    values = np.eye(16)[labels] + np.random.default_rng(seed).normal(0, noise, (len(labels), 16))
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    zeros = np.zeros(len(labels))
    return Features(values, labels, np.arange(len(labels)) + 10_000 * seed, zeros > 0, zeros)


def test_confidence_matches_accuracy_on_new_images():
    head, test = fit_head(clouds(100, 0.6, 1), clouds(10, 0.6, 2), 1, 16), clouds(1000, 0.6, 3)
    shares = softmax(head.logits(test.values), axis=1)
    hits, confidences = shares.argmax(axis=1) == test.labels, shares.max(axis=1)
    for part in (confidences < 0.7, confidences >= 0.7):
        assert confidences[part].mean() == pytest.approx(hits[part].mean(), abs=0.05)


@pytest.mark.parametrize(("count", "least", "most"), [(1, 0.7, 0.9), (14, 0.95, 0.99)])
def test_few_images_and_no_errors_do_not_make_it_certain(count, least, most):
    head = fit_head(clouds(count, 0.02, 1), clouds(1, 0.02, 2), 1, 16)
    assert (
        least < softmax(head.logits(clouds(50, 0.02, 3).values), axis=1).max(axis=1).mean() < most
    )


def test_few_members_are_flagged_and_junk_in_training_admits_no_strangers():
    head = fit_head(train := clouds(60, 0.15, 1), clouds(2, 0.15, 2), 1, 16)
    assert 0.005 < np.mean(head.novelties(clouds(500, 0.15, 3).values).max(axis=1) > 1) < 0.07
    train.values[:9] = np.eye(16)[3:12]
    head = fit_head(train, clouds(2, 0.15, 2), 1, 16)
    assert (head.novelties(np.eye(16)[12:]).max(axis=1) > 1).all()
