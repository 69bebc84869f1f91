import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import thervis
from thervis.inference.compiler import cache, runtime
from thervis.inference.loading import from_weights
from thervis.store.card import Card
from thervis.store.weights import Weights


@pytest.fixture(scope="module")
def weights():
    """A tiny upscaler. It starts from zeros, because JAX takes seconds to draw random weights."""
    conv = {"filters": 3, "kernel_size": 3, "padding": "same", "kernel_initializer": "zeros"}
    nodes = [
        {"name": "in", "kind": "InputLayer", "inputs": [], "options": {"shape": [None, None, 3]}},
        {"name": "up", "kind": "UpSampling2D", "inputs": ["in"], "options": {"size": 3}},
        {"name": "stem", "kind": "Conv2D", "inputs": ["up"], "options": conv},
    ]
    kernel = np.random.default_rng(0).uniform(0, 2 / 27, (3, 3, 3, 3))
    card = Card("upscale", "graph", {"nodes": nodes, "inputs": ["in"]}, pixel_range=(-1, 1))
    return Weights(card, {"stem/kernel": kernel, "stem/bias": np.zeros(3)})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("THERVIS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "compiled"


def was_built(network):
    return "model" in vars(network)


def test_the_key_follows_weights_card_precision_versions_and_device(weights, monkeypatch):
    nudged = weights.tensors | {"stem/bias": weights.tensors["stem/bias"] + 1e-6}
    places = [
        cache.place(weights, "auto"),
        cache.place(weights, "fast"),
        cache.place(replace(weights, tensors=nudged), "auto"),
        cache.place(replace(weights, card=weights.card.override(pixel_range=(0, 1))), "auto"),
    ]
    assert cache.place(replace(weights, source="a copy"), "auto") == places[0]
    for owner, name in ((runtime.ov, "get_version"), (runtime.ov.Core, "get_property")):
        monkeypatch.setattr(owner, name, lambda *_: "another")
        places.append(cache.place(weights, "auto"))
    assert len(set(places)) == 6


def test_a_damaged_entry_is_made_again(weights, folder, photo):
    expected = from_weights(weights, "auto")(photo[:9, :9])
    (entry,) = folder.iterdir()
    content = entry.read_bytes()
    cache.write(stranger := folder / "other.safetensors", b"another network", {})
    flipped = content[:-999] + bytes([content[-999] ^ 1]) + content[-998:]
    for damaged in (b"", content[:-1], flipped, stranger.read_bytes()):
        entry.write_bytes(damaged)
        for is_first in (True, False):
            restorer = from_weights(weights, "auto")
            assert np.array_equal(restorer(photo[:9, :9]), expected)
            assert was_built(restorer) == is_first


def test_a_cache_that_cannot_be_written_is_done_without(weights, folder, photo):
    folder.parent.write_text("a file")
    assert from_weights(weights, "auto")(photo[:9, :9]).shape == (27, 27, 3)


def test_the_least_recently_used_entries_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 25_000)
    for age, name in enumerate("ab"):
        cache.write(folder / f"{name}.safetensors", bytes(10_000), {})
        os.utime(folder / f"{name}.safetensors", (age, age))
    assert cache.read(folder / "a.safetensors")
    cache.write(folder / "c.safetensors", bytes(10_000), {})
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c"]


def test_two_processes_never_read_half_an_entry(folder):
    script = """
import pathlib, sys
from thervis.inference.compiler import cache
path = pathlib.Path(sys.argv[1])
print(flush=True)
sys.stdin.read()
for _ in range(30):
    cache.write(path, sys.argv[2].encode() * 10**6, {})
    assert cache.read(path)[0] in (b"a" * 10**6, b"b" * 10**6)
"""
    command = [sys.executable, "-c", script, folder / "same.safetensors"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([*command, "a"], **pipes) as first,
        subprocess.Popen([*command, "b"], **pipes) as second,
    ):
        for process in (first, second):
            process.stdout.readline()
        for process in (first, second):
            process.stdin.close()
    assert (first.returncode, second.returncode) == (0, 0)
    assert [path.name for path in folder.iterdir()] == ["same.safetensors"]


# Any use of the network ends the process before anything is sent.
OFFLINE = """
import os, sys
def refuse(event, _):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "urllib.Request"):
        os._exit(70)
sys.addaudithook(refuse)
"""


def test_no_run_reports_telemetry_and_the_second_needs_no_keras(weights, photo, save, tmp_path):
    (tmp_path / "openvino_telemetry.py").write_text("import os; os._exit(71)")  # a stand-in

    def run(script):
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "KERAS_BACKEND": "jax"}
        command = [sys.executable, "-c", OFFLINE + script]
        return subprocess.run(command, cwd=tmp_path, env=environment).returncode

    assert run("import openvino") == 71
    weights.save(tmp_path / "w")
    save(tmp_path / "a.png", small := photo[:20, :30])
    script = """
sys.modules["tensorflow"] = None  # Keras would import it under JAX too, which is slow.
from thervis import cli
from thervis.inference import engines
engines._GPU_DRIVERS = ()
cli.main("upscale a.png --weights w --out out".split())
sys.exit(10 if {"keras", "jax"} & sys.modules.keys() else 0)
"""
    assert [run(script), run(script)] == [10, 0]
    difference = thervis.read_image(tmp_path / "out/a.png") - from_weights(weights)(small).astype(
        int
    )
    assert np.abs(difference).max() <= 1
