"""Whether each of a paper's claims held on this data. docs/reproducing.md gives the rule."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from thervis.experiments.reproduction.measuring import file_of
from thervis.experiments.reproduction.plan import Classified, Paper, Row
from thervis.experiments.reproduction.tables import records_of, score_fold


@dataclass(frozen=True)
class Finding:
    claim: str
    table: int
    against: str
    verdict: str
    metric: str = ""
    gap: float = math.nan
    noise: float = math.nan


def is_measured(row: Row, out: Path) -> bool:
    return all(file_of(measure, out).exists() for measure in row.needs)


def judge(paper: Paper, out: Path, is_smoke: bool) -> Iterator[Finding]:
    for claim in paper.claims:
        (table,) = (table for table in paper.tables if table.number == claim.table)
        rows = {row.label: row for row in table.rows}
        better = rows.pop(claim.better)
        metric = "top1" if isinstance(better.measures[0], Classified) else "psnr"
        usual = paper.usual_spread[metric]
        for label in claim.worse or [label for label, row in rows.items() if not row.is_ours]:
            about = claim.text, claim.table, label
            if not all(is_measured(row, out) for row in (better, rows[label])):
                yield Finding(*about, "untested: not run yet")
            elif is_smoke:
                yield Finding(*about, "untested: smoke scale")
            elif not is_measured(usual, out):
                yield Finding(*about, "untested: the spread over folds is not measured yet")
            else:
                ours, theirs = records_of(better, out), records_of(rows[label], out)
                run_spread = pd.Series(_margins(records_of(usual, out), metric)).std()
                gap, noise = compare(ours, theirs, metric, run_spread)
                judged = [ours] if rows[label].is_floor else [ours, theirs]
                if any(sum(_margins(folds, metric)) <= 0 for folds in judged):
                    verdict = "untested: a model is not above its floor"
                elif abs(gap) > noise:
                    verdict = "held" if gap > 0 else "did not hold"
                else:
                    verdict = "untested: the gap is within the noise"
                yield Finding(*about, verdict, metric, gap, noise)


def compare(
    ours: list[pd.DataFrame], theirs: list[pd.DataFrame], metric: str, run_spread: float
) -> tuple[float, float]:
    """The mean gap on the same images, and twice its standard error.

    The error has two parts: the sample of images, in which a group counts as one draw, and the
    training of two models on each fold.
    """

    def values(folds: list[pd.DataFrame]) -> pd.Series:
        records = pd.concat(folds, ignore_index=True)
        return records[metric] if metric == "psnr" else 100.0 * (records["rank"] == 1)

    gaps = values(ours) - values(theirs)
    by_group = (gaps - gaps.mean()).groupby(pd.concat(ours, ignore_index=True)["group"]).sum()
    variance = (by_group**2).sum() / len(gaps) ** 2 + 2 * run_spread**2 / len(ours)
    return float(gaps.mean()), 2 * math.sqrt(variance)


def _margins(folds: list[pd.DataFrame], metric: str) -> list[float]:
    """How far each fold is above its floor."""
    return [scores[metric] - scores[f"floor_{metric}"] for scores in map(score_fold, folds)]
