"""Carrying out measures. Each is a CSV in predictions/, and one that exists is not made again."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thervis.data.index import Item
from thervis.data.transforms import CROP, centre_square
from thervis.experiments import scoring
from thervis.experiments.reproduction import costs
from thervis.experiments.reproduction.plan import (
    Classified,
    Counted,
    Measure,
    Restored,
    Timed,
    Validated,
    name_of,
)
from thervis.experiments.reproduction.workbench import Workbench, label_of
from thervis.files import cell_text, write_csv
from thervis.progress import track
from thervis.store.weights import read_weights
from thervis.training.recipes import NETWORKS

type Record = dict[str, Any]

_TEXT = ("dataset", "path", "group", "class", "label", "device")


def file_of(measure: Measure, out: Path) -> Path:
    return out / "predictions" / f"{name_of(measure)}.csv"


def read_records(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, converters=dict.fromkeys(_TEXT, cell_text), keep_default_na=False)


def carry_out(measure: Measure, bench: Workbench) -> None:
    match measure:
        case Restored():
            records = list(_restored(measure, bench))
        case Classified():
            records = list(_classified(measure, bench))
        case Counted():
            records = list(_counted(measure, bench))
        case Timed():
            records = [_timed(measure)]
        case Validated():
            scores = read_weights(bench.prepare(measure.run)).card.training["validation"]
            records = [{f"validation_{name}": score for name, score in scores.items()}]
    rows = ([round(v, 4) if isinstance(v, float) else v for v in one.values()] for one in records)
    write_csv(file_of(measure, bench.out), list(records[0]), rows)


def restoration(measure: Restored, bench: Workbench, item: Item) -> scoring.Restoration:
    run = measure.run
    (stream,), task = NETWORKS[run.network].streams, NETWORKS[run.network].task
    image = bench.corpus.read(item)[stream]
    if task == "upscale":
        condition = scoring.Condition(measure.degradation.style, measure.degradation)
        return scoring.restore(bench.restorer(run), image, condition, scoring.blur_rng(item, 0))
    # Through the disk, because classifiers are tested on the same photos.
    blurred = replace(run.images, blur=measure.degradation)
    floor, restored = (
        bench.pixels(images, item)[stream] for images in (blurred, replace(blurred, deblurrer=run))
    )
    return scoring.Restoration(centre_square(image, CROP), floor, restored, 255)


def _restored(measure: Restored, bench: Workbench) -> Iterator[Record]:
    items = bench.corpus.for_testing(measure.run.images, measure.subset)
    for item in track(items, "Scoring", len(items)):
        yield _about(item) | restoration(measure, bench, item).scores()


def _classified(measure: Classified, bench: Workbench) -> Iterator[Record]:
    items = bench.corpus.for_testing(measure.images, measure.subset)
    classifier = bench.classifier(measure.run)
    named = [replace(item, label=label_of(item)) for item in items]
    classes = scoring.model_labels(classifier.classes, named)
    folders = {name: folder for folder, name in classes.items()}
    for item in track(items, "Scoring", len(items)):
        views = bench.pixels(measure.images, item)
        frame = views["thermal"] if len(classifier.card.streams) > 1 else None
        prediction = classifier(views["visible"], frame)
        ranking = [name for name, _ in prediction.top(len(classifier.classes))]
        yield _about(item) | {
            "label": folders.get(prediction.label, prediction.label),
            "probability": prediction.probability,
            "rank": ranking.index(classes[label_of(item)]) + 1,
            "classes": len(ranking),
        }


def _counted(measure: Counted, bench: Workbench) -> Iterator[Record]:
    parts, streams = bench.corpus.split(measure.images), 1 + bench.corpus.two_streams
    train, validation, test = (
        Counter(map(label_of, items)) for items in (parts.train, parts.validation, parts.test)
    )
    for label, count in sorted((train + validation + test).items()):
        counts = {"images": count, "validation": validation[label], "test": test[label]}
        yield {"class": label} | {name: streams * value for name, value in counts.items()}


def _timed(measure: Timed) -> Record:
    from thervis import backend

    model = costs.network_to_time(measure)
    forward = backend.compile_forward(model)
    inputs = [np.zeros((1, *one.shape[1:]), np.float32) for one in model.inputs]
    ticks = []
    for _ in range(6):
        forward(inputs)
        ticks.append(time.perf_counter())
    return {
        "milliseconds": 1000 * float(np.median(np.diff(ticks))),
        "gflop": costs.gflop(model),
        "million_parameters": model.count_params() / 1e6,
        "megabytes": 4 * model.count_params() / 1e6,
        "device": backend.device().name,
    }


def _about(item: Item) -> Record:
    about = {"dataset": item.root.name, "path": item.name, "class": label_of(item)}
    return about | {"group": item.group[:8]}
