"""Writing out every table that is complete: CSV files, plots and the HTML reports."""

import base64
import json
from dataclasses import asdict, dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from thervis.experiments.reproduction import claims, galleries, tables
from thervis.experiments.reproduction.plan import Figure, Paper, Table, name_of, runs_behind
from thervis.experiments.reproduction.workbench import Workbench
from thervis.files import write_csv, write_text
from thervis.images.gallery import Gallery
from thervis.metrics.plots import plot_curves, plot_scores, plot_tradeoff

_COUNTS = ("table", "tested", "images", "validation")


@dataclass(frozen=True)
class Drawn:
    title: str
    plots: dict[str, str] = field(default_factory=dict)  # data URIs by caption
    galleries: list[Gallery] = field(default_factory=list)


def write_report(paper: Paper, bench: Workbench, about: dict[str, Any]) -> None:
    """`about` says what was run: the paper, the scale, the data and the commands."""
    out, figures = bench.out, tables.published(about["paper"])
    ordered = sorted(paper.tables, key=lambda table: table.number)
    complete = [t for t in ordered if all(claims.is_measured(row, out) for row in t.rows)]
    for stale in (*out.glob("table-??.csv"), *out.glob("plots/table-*.png")):
        stale.unlink()  # It may rest on other weights.
    shown = [
        _write_table(table, figures[figures["table"] == table.number], out, about)
        for table in complete
    ]
    findings = pd.DataFrame(map(asdict, claims.judge(paper, out, about["scale"] == "smoke")))
    _write_frame(out / "claims.csv", findings)
    index = {
        table.number: {
            "title": table.title,
            "note": table.note,
            "predictions": {
                row.label: [name_of(one) for one in row.measures] for row in table.rows
            },
        }
        for table in complete
    }
    write_text(out / "tables.json", json.dumps(index, indent=1) + "\n")
    drawn = [
        _draw(figure, bench)
        for figure in paper.figures
        if all(claims.is_measured(row, out) for row in figure.rows)
    ]
    source = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    for name, with_photos in (("report.html", True), ("report-without-photos.html", False)):
        page = template.render(
            about,
            spec=paper,
            tables=shown,
            missing=[table.number for table in ordered if table not in complete],
            findings=_cells(findings),
            figures=[one for one in drawn if one.plots or (with_photos and one.galleries)],
        )
        write_text(out / name, page)


def _write_table(
    table: Table, figures: pd.DataFrame, out: Path, about: dict[str, Any]
) -> dict[str, Any]:
    frame = tables.tabulate(table, out, figures)
    runs = [run for measure in table.measures for run in runs_behind(measure)]
    dataset = " + ".join([about["data"], *(runs[0].images.open_data if runs else ())])
    name = f"table-{table.number:02}"
    _write_frame(out / f"{name}.csv", frame.assign(dataset=dataset, scale=about["scale"]))
    plots, metric = [], next((one for one in ("top1", "psnr") if one in frame), None)
    if metric:
        lines = frame.dropna(subset=f"floor_{metric}").reindex(
            columns=["method", "part", metric, f"{metric}_sd", f"floor_{metric}"]
        )
        lines = lines[lines["part"].isna()] if table.by_class else lines
        labels = [", ".join(pair.dropna()) for _, pair in lines[["method", "part"]].iterrows()]
        scores, spreads, floors = lines.iloc[:, 2:].to_numpy(float).T
        path = out / "plots" / f"{name}.png"
        plot_scores(labels, scores, spreads, floors, f"{metric}, {about['scale']} scale", path)
        plots.append(_data_uri(path))
    if metric and "milliseconds" in frame:
        timed, path = frame.dropna(subset="milliseconds"), out / "plots" / f"{name}-time.png"
        points = timed[["method", "milliseconds", metric]].itertuples(index=False)
        plot_tradeoff(points, timed[f"floor_{metric}"].mean(), metric, path)
        plots.append(_data_uri(path))
    return {"table": table, "dataset": dataset, "cells": _cells(frame), "plots": plots}


def _draw(figure: Figure, bench: Workbench) -> Drawn:
    if figure.kind != "curves":
        return Drawn(figure.title, galleries=galleries.draw(figure, bench))
    plots = {}
    for row in figure.rows:
        name = runs_behind(row.measures[0])[-1].name
        if (history := bench.out / "curves" / f"{name}.csv").exists():
            steps = [line.dropna().to_dict() for _, line in pd.read_csv(history).iterrows()]
            plot_curves(steps, path := bench.out / "plots" / f"{name}.png")
            plots[row.label] = _data_uri(path)
    return Drawn(figure.title, plots)


def _write_frame(path: Path, frame: pd.DataFrame) -> None:
    cells = frame.round(4).convert_dtypes().astype(object).where(frame.notna(), None)
    write_csv(path, list(frame.columns), cells.itertuples(index=False))


def _cells(frame: pd.DataFrame) -> dict[str, Any]:
    """A table as text, with each spread joined to its score."""

    def text(name: str, value: Any) -> str:
        if isinstance(value, str) or pd.isna(value):
            return value if isinstance(value, str) else ""
        is_count = name.removesuffix("_published") in _COUNTS or name.startswith("fold")
        return f"{value:.{0 if is_count else 3 if 'ssim' in name else 2}f}"

    def cell(name: str, line: pd.Series) -> str:
        spread = text(name, line.get(f"{name}_sd"))
        return text(name, line[name]) + (f" ± {spread}" if spread else "")

    remarks = [name for name in ("notes", "budget") if name in frame]
    names = [name for name in frame.columns if not name.endswith("_sd") and name not in remarks]
    rows = [[cell(name, line) for name in names] for _, line in frame.iterrows()]
    # A method's remarks stand once, under its name.
    said = [
        "" if is_repeat else "\n".join(line.dropna())
        for is_repeat, (_, line) in zip(
            frame.iloc[:, 0].duplicated(), frame[remarks].iterrows(), strict=True
        )
    ]
    return {"names": names, "rows": list(zip(rows, said, strict=True))}


def _data_uri(path: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
