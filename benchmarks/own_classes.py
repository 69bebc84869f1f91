"""How dinov2 heads do on their own classes and on strangers. docs/own-classes.md has the results.

python benchmarks/own_classes.py sample DATASET OUT CLASSES
python benchmarks/own_classes.py members EVALUATION...
python benchmarks/own_classes.py strangers WEIGHTS [FOLDER...]
"""

import csv
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import skimage.data
from cyclopts import App
from sklearn.datasets import load_sample_image

import thervis
from thervis.data.transforms import add_noise
from thervis.files import digest
from thervis.images.folders import find_images
from thervis.training.tasks import spread

OBJECTS = ("chelsea", "astronaut", "coffee", "rocket", "camera", "coins", "page", "text", "clock")
TEXTURES = ("brick", "grass", "gravel", "hubble_deep_field", "checkerboard")

app = App()


def with_role(folder: Path, role: str) -> list[Path]:
    with (Path(__file__).parents[1] / "weights" / "split.csv").open() as file:
        digests = {row["digest"] for row in csv.DictReader(file) if row["role"] == role}
    return [path for path in find_images(folder) if digest(path) in digests]


@app.command
def sample(dataset: Path, out: Path, classes: int) -> None:
    """Copy 20 training photos of each of the first classes to OUT/own.

    The other classes' test photos go to OUT/others.
    """
    for number, folder in enumerate(sorted(path for path in dataset.iterdir() if path.is_dir())):
        is_own = number < classes
        paths = spread(with_role(folder, "train"), 20) if is_own else with_role(folder, "test")
        (target := out / ("own" if is_own else "others") / folder.name).mkdir(parents=True)
        for path in paths:
            path.copy_into(target)


@app.command
def members(*evaluations: Path) -> None:
    """False flags and calibration, from the folders that `thervis evaluate` wrote."""
    for folder in evaluations:
        images = pd.read_csv(folder / "images.csv").eval("hit = label == `class`")
        for condition, rows in images.groupby("condition", sort=False):
            named = rows[~rows["unfamiliar"]]
            print(
                f"{folder.name}, {condition}: {rows['hit'].sum()} of {len(rows)} right, "
                f"{rows['unfamiliar'].sum()} flagged. The others: {named['hit'].mean():.1%} right, "
                f"{named['probability'].mean():.1%} confident, ECE {calibration_error(named):.1%}. "
                f"ECE of all {calibration_error(rows):.1%}."
            )


def calibration_error(rows: pd.DataFrame) -> float:
    gaps = rows["probability"] - rows["hit"]
    return gaps.groupby(pd.cut(rows["probability"], np.linspace(0, 1, 11))).sum().abs().sum() / len(
        rows
    )


@app.command
def strangers(weights: str, *folders: Path) -> None:
    """How many pictures of no class are flagged, with up to 60 test photos of each folder."""
    grey = np.full((224, 224, 3), 128, np.uint8)
    sets: dict[str, list] = {
        "things": [getattr(skimage.data, name)() for name in OBJECTS + TEXTURES],
        "blank": [np.full_like(grey, colour) for colour in product((0, 255), repeat=3)],
        "noise": [add_noise(grey, sigma, sigma) for sigma in (1, 4, 16, 64, 256)],
    }
    sets["things"].append(load_sample_image("china.jpg"))
    sets["blank"] += [grey, np.full_like(grey, (60, 120, 50))]
    sets |= {folder.name: spread(with_role(folder, "test"), 60) for folder in folders}
    classifier = thervis.load(weights)
    for name, pictures in sets.items():
        results = [classifier(picture) for picture in pictures]
        print(
            f"{name}: {sum(one.unfamiliar for one in results)} of {len(results)} flagged; "
            f"least novelty {min(one.novelty for one in results):.2f}"
        )


if __name__ == "__main__":
    app()
