"""Figures for run folders and evaluations."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from thervis.files import atomic


def plot_curves(history: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Training losses and validation scores against the step."""
    names = list(dict.fromkeys(name for row in history for name in row))
    figure = Figure(figsize=(10, 4), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    for axes, title, shown in (
        (losses, "Loss", [name for name in names if name.endswith("loss")]),
        (scores, "Validation", [name for name in names if name.endswith(("psnr", "top1"))]),
    ):
        for name in shown:
            rows = [row for row in history if name in row]
            axes.plot([row["step"] for row in rows], [row[name] for row in rows], ".-", label=name)
        axes.set(title=title, xlabel="step")
        axes.legend()
    _save(figure, path)


def plot_confusion(confusion: np.ndarray, classes: Sequence[str], title: str, path: Path) -> None:
    side = min(4 + 0.25 * len(classes), 30)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    shares = confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    picture = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(picture, label="share of the true class", shrink=0.6)
    # Without parse_math=False, a name with two dollar signs would be typeset as a formula.
    axes.set_xticks(range(len(classes)), classes, rotation=90, parse_math=False)
    axes.set_yticks(range(len(classes)), classes, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true", title=title)
    for row, column in np.argwhere(confusion):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, confusion[row, column], ha="center", va="center", c=colour, size=8)
    _save(figure, path)


def plot_scores(
    labels: Sequence[str],
    scores: np.ndarray,
    spreads: np.ndarray,
    floors: np.ndarray,
    title: str,
    path: Path,
) -> None:
    """Each method's score as a dot, with its spread over folds and its floor."""
    figure = Figure(figsize=(8, 1.3 + 0.3 * len(labels)), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(labels))
    axes.hlines(places, floors, scores, color="#ccc")
    axes.plot(floors, places, "|", color="#555", markersize=12, label="floor")
    axes.errorbar(
        scores, places, xerr=np.nan_to_num(spreads), fmt="o", color="#1b7a43", label="ours"
    )
    axes.set_yticks(places, labels, parse_math=False)
    axes.set_xlabel(title, parse_math=False)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    _save(figure, path)


def plot_tradeoff(
    points: Iterable[tuple[str, float, float]], floor: float, metric: str, path: Path
) -> None:
    """Each method's score against its milliseconds for one image."""
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for label, milliseconds, score in points:
        axes.plot(milliseconds, score, "o", label=label)
    axes.axhline(floor, color="#555", linestyle=":", label="floor")
    axes.set(ylabel=metric)
    set_time_axis(axes)
    figure.legend(loc="outside right upper", frameon=False)
    _save(figure, path)


def set_time_axis(axes: Axes) -> None:
    """Logarithmic, in plain numbers. The default labels collide over a decade or so."""
    axes.set(xscale="log", xlabel="milliseconds an image")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(draft, dpi=100)
