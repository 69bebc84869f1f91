import hashlib
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gdown
import pytest
import scipy.io

from thervis import ThervisError
from thervis.data import downloads
from thervis.data.flower_names import FLOWER_NAMES
from thervis.data.index import index


@pytest.fixture(autouse=True)
def no_real_sources(tmp_path, monkeypatch):
    monkeypatch.setenv("THERVIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(downloads, "SOURCES", {})


@pytest.fixture
def server(tmp_path):
    """A folder, and the loopback address that serves it."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{httpd.server_port}/"
        httpd.shutdown()


def test_archives_become_a_dataset_of_pairs_and_are_fetched_once(
    tmp_path, server, make_dataset, cli
):
    served, url = server
    root = make_dataset(tmp_path / "source", count=2, pairs=True)
    shutil.make_archive(served / "visible", "zip", root, "visible")
    shutil.make_archive(served / "thermal", "gztar", root / "thermal")
    urls = {"thermal": url + "thermal.tar.gz", "visible": url + "visible.zip"}
    downloads.SOURCES["thervisdb"] = downloads.DriveArchives(urls)
    folder = cli("data", "fetch", "thervisdb").out.strip()
    assert len(index([folder], "pairs").require_sound().items) == 6
    shutil.rmtree(served)
    assert cli("data", "fetch", "thervisdb").out.strip() == folder


def test_an_error_page_is_named_and_not_cached(tmp_path, server):
    served, url = server
    (served / "a.zip").write_text("<!DOCTYPE html><p>Quota exceeded")
    downloads.SOURCES["thervisdb"] = downloads.DriveArchives({"visible": url + "a.zip"})
    with pytest.raises(ThervisError, match=r"(?s)HTML page.*by hand"):
        downloads.fetch("thervisdb")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_flowers_are_checked_and_sorted_into_classes(tmp_path, server, texture, save):
    served, url = server
    for number in (1, 2):
        save(tmp_path / f"source/jpg/image_0000{number}.jpg", texture(number))
    Path(shutil.make_archive(served / "a", "gztar", tmp_path / "source")).rename(
        served / "102flowers.tgz"
    )
    scipy.io.savemat(served / "imagelabels.mat", {"labels": [[77, 102]]})
    digests = {p.name: "md5:" + hashlib.md5(p.read_bytes()).hexdigest() for p in served.iterdir()}

    wrong = digests | {"imagelabels.mat": "md5:" + "0" * 32}
    downloads.SOURCES["flowers"] = downloads.OxfordFlowers(url, wrong)
    with pytest.raises(ThervisError, match="does not match"):
        downloads.fetch("flowers", tmp_path / "out")
    assert not (tmp_path / "out").exists()

    downloads.SOURCES["flowers"] = downloads.OxfordFlowers(url, digests)
    items = index([downloads.fetch("flowers", tmp_path / "out")]).items
    names = ["blackberry_lily/image_00002.jpg", "passion_flower/image_00001.jpg"]
    assert [item.name for item in items] == names
    assert len(set(FLOWER_NAMES)) == 102


def test_a_repository_gives_only_its_healthy_classes(tmp_path, texture, save):
    repository = tmp_path / "repository"
    for name in (
        "color/Apple___healthy/a?1.png",
        "color/Apple___scab/b.png",
        "grey/X___healthy/c.png",
    ):
        save(repository / "raw" / name, texture(0))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Add"]):
        subprocess.run(["git", *command], cwd=repository, check=True)
    source = downloads.GitFolders(repository.as_uri(), ("/raw/color/*___healthy/",), "raw/color")
    downloads.SOURCES["plantvillage"] = source
    items = index([downloads.fetch("plantvillage")]).items
    assert [item.name for item in items] == ["Apple___healthy/a_1.png"]


def test_a_drive_folder_lands_whole_and_never_on_the_users_files(tmp_path, monkeypatch):
    def download_folder(url, output, **options):
        Path(output).mkdir()
        Path(output, "model200.h5").write_text("weights")

    monkeypatch.setattr(gdown, "download_folder", download_folder)
    downloads.SOURCES["authors-models"] = downloads.DriveFolder("unused")
    assert (downloads.fetch("authors-models") / "model200.h5").read_text() == "weights"
    with pytest.raises(ThervisError, match="in use"):
        downloads.fetch("authors-models", tmp_path)
