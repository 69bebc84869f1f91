"""`thervis data`."""

from pathlib import Path
from typing import Literal

from cyclopts import App

from thervis.cli.common import finish
from thervis.errors import ThervisError
from thervis.progress import say

app = App(name="data", help="Check, fetch and crop datasets.")


@app.command
def check(folder: Path, /, *, thermal: bool = False) -> None:
    """Report class counts, unreadable files, orphans, duplicates and conflicting labels.

    Args:
        folder: A dataset.
        thermal: Read its images as thermal frames. Pairs are recognised without this.
    """
    from thervis.data.health import examine

    report = examine(folder, thermal)
    print(*report.lines, sep="\n")
    finish(report.faults, 1)


@app.command
def crop(folder: Path, /, *, out: Path, size: int = 300, thermal: bool = False) -> None:
    """Cut images into overlapping squares, and write the groups.csv that keeps them together.

    Args:
        folder: A dataset.
        out: A new folder for the crops.
        size: The side of a crop, in pixels.
        thermal: Read its images as thermal frames. Pairs are recognised without this.
    """
    from thervis.data.cropping import crop_dataset

    count, problems = crop_dataset(folder, out, size, thermal)
    print(f"Wrote {count} crops to {out}")
    for problem in problems:
        say(f"Error: {problem}")
    finish(len(problems), 1)


@app.command
def fetch(
    name: Literal[
        "thervisdb", "authors-models", "plantvillage", "plantdoc", "flowers", "dinov2", "vgg16"
    ],
    /,
    *,
    out: Path | None = None,
) -> None:
    """Download a dataset, the authors' models or a pretrained backbone, and print its place.

    Args:
        name: What to download.
        out: A new folder for it. The default is inside the cache, which THERVIS_CACHE can move.
    """
    from thervis.data import downloads, pretrained

    if name not in pretrained.BACKBONES:
        print(downloads.fetch(name, out))
    elif out:
        raise ThervisError(f"{name} stays in the Hugging Face cache. Leave out --out.")
    else:
        print(pretrained.fetch(name))
