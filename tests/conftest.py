import lzma
import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import settings
from PIL import Image
from sklearn.datasets import load_sample_image

from thervis.cli import main

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps compiled networks out of the user's cache, in subprocesses and notebooks too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THERVIS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def photo():
    """A real 300x300 photo of a dahlia."""
    return np.array(load_sample_image("flower.jpg")[60:360, 170:470])


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("THERVIS_TEST_DATA", "no such folder"))
    if not folder.is_dir():
        pytest.skip("Set THERVIS_TEST_DATA to the folder of real datasets.")
    return folder


def _texture(seed, height=64, width=64, tint=(0, 0, 0)):
    coarse = np.random.default_rng(seed).uniform(20, 160, (12, 12, 3)) + tint
    return (
        cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 255).astype("u1")
    )


@pytest.fixture(scope="session")
def texture():
    """Makes a picture that is unlike that of any other seed."""
    return _texture


def _save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if pixels.dtype.kind == "f":
        tifffile.imwrite(path, pixels, **options)
    else:
        Image.fromarray(pixels).save(path, **options)
    return path


@pytest.fixture(scope="session")
def save():
    return _save


@pytest.fixture(scope="session")
def make_dataset():
    """Writes classes that differ in colour and, for pairs, in temperature."""

    def make(root, count=8, classes=("blue", "green", "red"), pairs=False, seed=0):
        for label, name in enumerate(classes):
            for number in range(count):
                unique = seed * 10_000 + label * 1000 + number
                picture = _texture(unique, tint=np.roll((0, 0, 90), -label))
                _save(root / ("visible" if pairs else "") / name / f"v{number}.png", picture)
                if pairs:
                    frame = 20 + 2 * label + _texture(unique, 30, 40)[..., 0].astype("f4") / 40
                    _save(root / "thermal" / name / f"t{number}.tiff", frame)
        return root

    return make


@pytest.fixture(scope="session")
def dataset(make_dataset, tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("dataset"))


@pytest.fixture(scope="session")
def legacy(tmp_path_factory):
    """Unpacks one of the model files that old Keras wrote."""
    folder = tmp_path_factory.mktemp("legacy")

    def unpack(name):
        path = folder / f"{name}.h5"
        if not path.exists():
            packed = Path(__file__).parent / "store" / "legacy" / f"{name}.h5.xz"
            path.write_bytes(lzma.decompress(packed.read_bytes()))
        return path

    return unpack


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in a scratch folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
