"""From per-image records to tables, with the floor and the published value beside ours."""

from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thervis.experiments.reproduction.costs import settings_of
from thervis.experiments.reproduction.measuring import file_of, read_records
from thervis.experiments.reproduction.plan import (
    Classified,
    Counted,
    Restored,
    Row,
    Table,
    Timed,
    runs_behind,
)
from thervis.experiments.scoring import plain_name
from thervis.metrics.classification import score_ranked
from thervis.training.recipes import NETWORKS

type Scores = dict[str, Any]

_FLOORED = ("psnr", "ssim", "top1")


def published(paper: str) -> pd.DataFrame:
    """A paper's figures: one line for each table, method, part (class or dataset) and metric."""
    file = resources.files(__package__).joinpath("published", f"{paper}.csv")
    with file.open(encoding="utf-8") as lines:
        return pd.read_csv(lines, keep_default_na=False)


def records_of(row: Row, out: Path) -> list[pd.DataFrame]:
    """The records of each of a row's folds."""
    folds = [read_records(file_of(measure, out)) for measure in row.measures]
    if row.is_floor:
        return [one.assign(psnr=one["floor_psnr"], ssim=one["floor_ssim"]) for one in folds]
    return folds


def tabulate(table: Table, out: Path, figures: pd.DataFrame) -> pd.DataFrame:
    """`figures` are the published ones for this table."""
    metrics, lines = table.metrics.split(), []
    for row in table.rows:
        theirs = figures[figures["method"] == row.label]
        for part, scores in _parts(row, records_of(row, out), table.by_class):
            line = {"method": row.label, "part": part} | scores | _published(theirs, part, table)
            lines.append(line | _timing(row, out) | _provenance(row))
    ours = {row.label for row in table.rows}
    for label, theirs in figures[~figures["method"].isin(ours)].groupby("method", sort=False):
        line = {"method": label, "part": "", "notes": "published only"}
        lines.append(line | _published(theirs, "", table))
    frame = pd.DataFrame(lines)
    wanted = ["method", "part", "folds", "tested"]
    for metric in metrics:
        floor = [f"floor_{metric}"] if metric in _FLOORED else []
        wanted += [metric, f"{metric}_sd", *floor, f"{metric}_published"]
    frame = frame.reindex(columns=[*wanted, "budget", "notes"]).replace("", np.nan)
    return frame.dropna(axis="columns", how="all")


def score_fold(records: pd.DataFrame) -> Scores:
    if "rank" not in records:
        return dict(records.mean(numeric_only=True))
    scores, _ = _classification(records)
    return scores


def _parts(row: Row, folds: list[pd.DataFrame], by_class: bool) -> Iterator[tuple[str, Scores]]:
    """The row's scores overall or for each open dataset, and then perhaps for each class."""
    first = row.measures[0]
    if isinstance(first, Counted):
        counts = folds[0].set_index("class")[["images", "validation"]]
        for number, fold in enumerate(folds):
            counts[f"fold_{number}"] = fold.set_index("class")["test"]
        yield "", dict(counts.sum())
        yield from ((str(name), dict(line)) for name, line in counts.iterrows())
    elif isinstance(first, Timed):
        device = f"timed on {folds[0]['device'][0]}"
        yield "", dict(pd.concat(folds).sum(numeric_only=True)) | {"notes": device}
    elif not isinstance(first, Restored | Classified):
        yield "", dict(folds[0].iloc[0])
    else:
        for dataset in first.run.images.open_data or ("",):
            own = [fold[fold["dataset"] == dataset] if dataset else fold for fold in folds]
            yield dataset, _over_folds([score_fold(one) | {"tested": len(one)} for one in own])
        if by_class:
            each = pd.concat(map(_score_classes, folds))
            for name, lines in each.groupby(level=0):
                yield str(name), _over_folds(lines.to_dict("records"))


def _over_folds(folds: list[Scores]) -> Scores:
    frame = pd.DataFrame(folds)
    counts = {"folds": len(frame), "tested": frame["tested"].sum()}
    return dict(frame.mean()) | dict(frame.std().add_suffix("_sd")) | counts


def _score_classes(records: pd.DataFrame) -> pd.DataFrame:
    if "rank" in records:
        return _classification(records)[1]
    classes = records.groupby("class")
    return classes.mean(numeric_only=True).assign(tested=classes.size())


def _classification(records: pd.DataFrame) -> tuple[Scores, pd.DataFrame]:
    names = pd.Index(sorted({*records["class"], *records["label"]}))
    truth, first = names.get_indexer(records["class"]), names.get_indexer(records["label"])
    scores = score_ranked(truth, first, records["rank"].to_numpy() - 1, records["classes"].iloc[0])
    by_class = pd.DataFrame(scores.by_class)[: len(names)].set_index(names)
    floor = {"floor_top1": 100 * np.bincount(truth).max() / len(truth)}
    return scores.overall | floor, by_class.rename(columns={"images": "tested"}).query("tested > 0")


def _published(figures: pd.DataFrame, part: str, table: Table) -> Scores:
    def matches(theirs: str) -> bool:
        if table.by_class or not theirs:
            return plain_name(theirs) == plain_name(part) and bool(theirs) == bool(part)
        return plain_name(theirs) in plain_name(part)  # as PlantVillage is in plantvillage-healthy

    return {
        f"{line.metric}_published": line.value
        for line in figures.itertuples()
        if matches(line.part)
    }


def _timing(row: Row, out: Path) -> Scores:
    if row.timing is None:
        return {}
    return dict(read_records(file_of(row.timing, out))[["milliseconds", "gflop"]].iloc[0])


def _provenance(row: Row) -> dict[str, str]:
    """How a row's models were trained, and how far any comparison method can be trusted."""
    runs = [] if row.is_floor else runs_behind(row.measures[0])
    budgets, notes = [], []
    for run in runs:
        settings = settings_of(run)
        if run.given:
            notes.append(f"{run.network}: given weights {run.given.name}, trained elsewhere")
            continue
        unit = next(name for name in ("minutes", "steps", "epochs") if getattr(settings, name))
        budgets.append(f"{run.network}: {getattr(settings, unit):g} {unit}, {settings.recipe}")
        if NETWORKS[run.network].frozen:
            notes.append(f"{run.network}: a head on a backbone that may have seen these photos")
        if fidelity := NETWORKS[run.network].describe(settings.pretrained):
            notes.append(f"{run.network}: {fidelity}")
    described = {"budget": "; ".join(budgets), "notes": "; ".join(notes)}
    return {name: text for name, text in described.items() if text}
