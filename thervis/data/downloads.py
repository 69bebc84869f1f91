"""Fetching datasets and the authors' models."""

import os
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import gdown
import pooch
import scipy.io

from thervis.data.flower_names import FLOWER_NAMES
from thervis.errors import ThervisError
from thervis.files import refuse_web_page, write_text
from thervis.images.folders import entries, find_images
from thervis.images.outputs import portable
from thervis.progress import say

_RECEIPT = ".fetched"


@dataclass(frozen=True)
class DriveArchives:
    """One archive for each stream. Nobody has published their digests."""

    urls: Mapping[str, str]

    def __call__(self, downloads: Path, folder: Path) -> str:
        for stream, url in self.urls.items():
            archive = downloads / f"{stream}.archive"
            gdown.download(url, str(archive), resume=True, use_cookies=False, timeout=60)
            try:
                refuse_web_page(archive)
            except ThervisError:
                archive.unlink()  # Kept, it would pass for a finished download next time.
                raise
            _unpack(archive, downloads / stream)
            shutil.move(_innermost(downloads / stream), folder / stream)
        return ", ".join(self.urls.values())


@dataclass(frozen=True)
class DriveFolder:
    url: str

    def __call__(self, downloads: Path, folder: Path) -> str:
        files = downloads / "files"
        gdown.download_folder(
            self.url, output=str(files), resume=True, use_cookies=False, timeout=60
        )
        if not files.is_dir() or not entries(files):
            raise ThervisError(f"{self.url} gave no files.")
        shutil.copytree(files, folder, dirs_exist_ok=True)
        return self.url


@dataclass(frozen=True)
class GitFolders:
    """Some folders of a repository. Git checks every file against the commit's hashes."""

    url: str
    patterns: tuple[str, ...]
    root: str = ""

    def __call__(self, downloads: Path, folder: Path) -> str:
        if shutil.which("git") is None:
            raise ThervisError("This download needs git. Install it.")
        clone = downloads / "clone"
        shutil.rmtree(clone, ignore_errors=True)
        _git("clone", "--depth=1", "--filter=blob:none", "--no-checkout", self.url, clone)
        _git("-C", clone, "sparse-checkout", "set", "--no-cone", *self.patterns)
        _git("-C", clone, "-c", "core.symlinks=false", "checkout")
        images = find_images(clone / self.root)
        _move(((path, path.relative_to(clone / self.root)) for path in images), folder)
        return f"{self.url} at {_git('-C', clone, 'rev-parse', 'HEAD')}"


@dataclass(frozen=True)
class OxfordFlowers:
    url: str
    digests: Mapping[str, str]

    def __call__(self, downloads: Path, folder: Path) -> str:
        archive, labels = (
            pooch.retrieve(self.url + name, self.digests[name], name, downloads, progressbar=True)
            for name in ("102flowers.tgz", "imagelabels.mat")
        )
        _unpack(Path(archive), downloads / "images")
        names = {
            f"image_{number:05}.jpg": FLOWER_NAMES[label - 1]
            for number, label in enumerate(scipy.io.loadmat(labels)["labels"].ravel().tolist(), 1)
        }
        images = find_images(downloads / "images")
        _move(((path, Path(names[path.name], path.name)) for path in images), folder)
        return self.url


_DRIVE = "https://drive.google.com"
_PLANTDOC_HEALTHY = (
    *("Apple", "Bell_pepper", "Blueberry", "Cherry", "Peach"),
    *("Raspberry", "Soyabean", "Strawberry", "Tomato", "grape"),
)
# Each source fills a folder, using another for its downloads, and returns where it all came from.
SOURCES: dict[str, Callable[[Path, Path], str]] = {
    "thervisdb": DriveArchives(
        {
            "thermal": f"{_DRIVE}/uc?id=1wGTnLNtaarOaTZmwGcfnVEJGRcHVlt33",
            "visible": f"{_DRIVE}/uc?id=1hoaDrvjqFZCd2M1oBx35zH6eKNG031iR",
        }
    ),
    "authors-models": DriveFolder(f"{_DRIVE}/drive/folders/1CyaTpkM3KXytjn2UONNAjSdIO2rzByzI"),
    "plantvillage": GitFolders(
        "https://github.com/spMohanty/PlantVillage-Dataset",
        ("/raw/color/*___healthy/",),
        "raw/color",
    ),
    "plantdoc": GitFolders(
        "https://github.com/pratikkayal/PlantDoc-Dataset",
        tuple(f"/*/{plant} leaf/" for plant in _PLANTDOC_HEALTHY),
    ),
    "flowers": OxfordFlowers(
        "https://www.robots.ox.ac.uk/~vgg/data/flowers/102/",
        {
            "102flowers.tgz": "md5:52808999861908f626f3c1f4e79d11fa",
            "imagelabels.mat": "md5:e0620be6f572b9609742df49c70aed4d",
        },
    ),
}


def fetch(name: str, out: Path | None = None) -> Path:
    """The folder with a source's files, which are downloaded unless they are there already."""
    cache = Path(os.environ.get("THERVIS_CACHE") or pooch.os_cache("thervis"))
    folder, downloads = out or cache / name, cache / "downloads" / name
    receipt = folder / _RECEIPT
    if receipt.is_file() and receipt.read_text().startswith(f"{name}\n"):
        return folder
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ThervisError(f"{folder} is in use. Choose a new or empty folder with --out.")
    try:
        downloads.mkdir(parents=True, exist_ok=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        # The folder gets its name only once it is whole.
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            draft = Path(scratch, name)
            draft.mkdir()
            origin = SOURCES[name](downloads, draft)
            write_text(draft / _RECEIPT, f"{name}\n{origin}\n")
            draft.replace(folder)
    except (ThervisError, OSError, ValueError, gdown.DownloadError) as error:
        raise ThervisError(
            f"Could not fetch {name}: {' '.join(str(error).split())}\n"
            "Try again, or download it by hand as docs/datasets.md describes."
        ) from error
    shutil.rmtree(downloads, ignore_errors=True)
    say(f"Fetched {name} from {origin}")
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    """Unpack a zip or tar file. Neither call lets a member land outside the folder."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        if zipfile.is_zipfile(archive):
            shutil.unpack_archive(archive, folder, "zip")
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise ThervisError(
            f"{archive} is not a whole zip or tar file. Unpack it with another program, or "
            "delete it to download it again."
        ) from error


def _innermost(folder: Path) -> Path:
    """Look through the folders that an archive wraps its contents in."""
    inside = entries(folder)
    return _innermost(inside[0]) if len(inside) == 1 and inside[0].is_dir() else folder


def _move(files: Iterable[tuple[Path, Path]], folder: Path) -> None:
    for path, relative in files:
        target = folder / portable(relative)
        while target.exists():
            target = target.with_stem(f"{target.stem}_")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)
    if not entries(folder):
        raise ThervisError("The download holds none of the expected images.")


def _git(*arguments: str | Path) -> str:
    # Standard error stays open for git's own progress bars and reasons.
    environment = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    result = subprocess.run(["git", *arguments], stdout=subprocess.PIPE, text=True, env=environment)
    if result.returncode:
        raise ThervisError(f"git failed with status {result.returncode}.")
    return result.stdout.strip()
