"""`thervis.evaluate`: a model's scores on a dataset, beside the floor."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thervis.data.blur import Style
from thervis.data.index import index
from thervis.data.layout import kind_of
from thervis.errors import ThervisError
from thervis.experiments import scoring
from thervis.experiments.selection import test_items
from thervis.files import PathLike, write_csv, write_text
from thervis.images.folders import entries
from thervis.inference.classifier import Classifier
from thervis.inference.loading import from_weights, load_restorer
from thervis.metrics.classification import score
from thervis.store.weights import read_weights

_MARKER = "evaluation.json"


@dataclass(repr=False, eq=False)
class Evaluation:
    """Tables of scores. It prints as text and displays itself in Jupyter."""

    protocol: str
    summary: pd.DataFrame
    images: pd.DataFrame
    by_class: pd.DataFrame | None = None
    confusions: dict[str, np.ndarray] = field(default_factory=dict)  # by condition
    classes: Sequence[str] = ()
    problems: list[str] = field(default_factory=list)  # files that were left out

    def records(self) -> list[dict[str, Any]]:
        return list(json.loads(self.summary.round(4).to_json(orient="records")))

    def save(self, folder: PathLike) -> None:
        from thervis.metrics.plots import plot_confusion

        folder = check_folder(Path(folder))
        described = {"protocol": self.protocol, "scores": self.records(), "left_out": self.problems}
        write_text(folder / _MARKER, json.dumps(described, indent=2) + "\n")
        for stale in (*folder.glob("confusion-*.png"), folder / "classes.csv"):
            stale.unlink(missing_ok=True)
        tables = {"scores": self.summary, "images": self.images, "classes": self.by_class}
        for name, table in tables.items():
            if table is not None:
                rows = table.round(4).itertuples(index=False)
                write_csv(folder / f"{name}.csv", list(table.columns), rows)
        for condition, confusion in self.confusions.items():
            path = folder / f"confusion-{condition}.png"
            plot_confusion(confusion, self.classes, f"{condition} images", path)

    def __repr__(self) -> str:
        return f"{self.protocol}\n\n{self._rounded().to_string(index=False)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.protocol)}</p>{self._rounded().to_html(index=False)}"

    def _rounded(self) -> pd.DataFrame:
        return self.summary.round({name: 3 if "ssim" in name else 2 for name in self.summary})


def check_folder(folder: Path) -> Path:
    """Refuse a folder with anything in it but an earlier evaluation."""
    if (
        folder.exists()
        and not (folder / _MARKER).exists()
        and (folder.is_file() or entries(folder))
    ):
        raise ThervisError(f"{folder} is in use. Choose a new or empty folder with --out.")
    return folder


def evaluate(
    weights: PathLike,
    data: PathLike | Sequence[PathLike],
    style: Style | None = None,
    fold: int | None = None,
    deblur: PathLike | None = None,
    stress: bool = False,
    seed: int = 0,
) -> Evaluation:
    """Score a model on the images of a dataset that it never saw.

    `deblur` names a deblurring model, to score a classifier on restored photos too. `stress`
    scores a restorer under conditions other than its protocol's too.
    """
    loaded = read_weights(weights)
    card = loaded.card
    if deblur and card.task != "classify":
        raise ThervisError(f"--deblur is for classifiers, and {weights} is not one.")
    if stress and card.task == "classify":
        raise ThervisError(f"--stress is for restorers, and {weights} is a classifier.")
    degradation = replace(card.degradation, style=style or card.degradation.style)
    dataset = index([data] if isinstance(data, str | os.PathLike) else data, kind_of(card.streams))
    if not dataset.items:
        dataset.require_sound()
    items, how = test_items(card, dataset.items, fold)
    heading = f"{Path(weights).name} on {len(items)} images ({how})."
    blur = (
        f"{degradation.style} blur of length {degradation.length:g} and shake {degradation.shake:g}"
    )

    model = from_weights(loaded)
    if isinstance(model, Classifier):
        restorer = load_restorer(deblur, "deblur") if deblur else None
        rows = scoring.score_classifier(model, items, degradation, restorer, seed)
        protocol = f"{heading} Scores are percentages; the floor always names the commonest class."
        if any(row["condition"] == "blurred" for row in rows):
            protocol += f" Blurred means simulated {blur}, at 300x300."
        if restorer:
            protocol += f" Deblurred means by {Path(str(deblur)).name}."
            restorer_seen = set(restorer.card.seen or ())
            if shared := sum(item.digest in restorer_seen for item in items):
                protocol += f" That model was trained on {shared} of these images."
        result = _classification(protocol, pd.DataFrame(rows), model.classes)
    else:
        conditions = scoring.restoration_conditions(card.task, degradation, stress)
        rows = scoring.score_restorer(model, items, conditions, seed)
        method = f"simulated {blur}; the floor is the blurred input"
        if card.task == "upscale":
            method = (
                f"{degradation.style} protocol, {degradation.filter} filter; the floor is bicubic"
            )
        protocol = f"{heading} Central 300x300 pixels, {method}. PSNR and gain are in dB."
        result = _restoration(protocol, pd.DataFrame(rows))
    result.problems = dataset.problems
    return result


def _restoration(protocol: str, images: pd.DataFrame) -> Evaluation:
    groups = images.groupby(["dataset", "condition"], sort=False)
    summary = groups[["psnr", "floor_psnr", "ssim", "floor_ssim"]].mean()
    summary.insert(0, "images", groups.size())
    summary.insert(3, "gain", summary["psnr"] - summary["floor_psnr"])
    return Evaluation(protocol, summary.reset_index(), images)


def _classification(protocol: str, images: pd.DataFrame, classes: Sequence[str]) -> Evaluation:
    summary, by_class = [], []
    confusions: dict[str, np.ndarray] = {}
    for (dataset, condition), rows in images.groupby(["dataset", "condition"], sort=False):
        truth = np.array([classes.index(name) for name in rows["class"]])
        scores = score(truth, np.array(rows["probabilities"].tolist()))
        about = {"dataset": dataset, "condition": condition}
        floor = 100 * np.bincount(truth).max() / len(truth)
        summary.append(about | {"images": len(rows), "floor_top1": floor} | scores.overall)
        if "unfamiliar" in rows:
            summary[-1]["flagged"] = 100 * rows["unfamiliar"].mean()
        by_class.append(pd.DataFrame(about | {"class": classes} | scores.by_class))
        confusions[condition] = confusions.get(condition, 0) + scores.confusion
    return Evaluation(
        protocol,
        pd.DataFrame(summary),
        images.drop(columns="probabilities"),
        pd.concat(by_class, ignore_index=True),
        confusions,
        classes,
    )
