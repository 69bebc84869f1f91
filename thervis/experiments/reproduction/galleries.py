"""The papers' figures that show photos. They need the models, so they are drawn from work/."""

from collections.abc import Iterator

import numpy as np

from thervis.data.index import Item
from thervis.experiments.reproduction.measuring import file_of, read_records, restoration
from thervis.experiments.reproduction.plan import Classified, Figure, Restored, runs_behind
from thervis.experiments.reproduction.workbench import Workbench, label_of
from thervis.images.gallery import Gallery
from thervis.images.photos import read_image
from thervis.training.tasks import spread

_EXAMPLES = 3


def draw(figure: Figure, bench: Workbench) -> list[Gallery]:
    """Nothing, if a model that the figure needs is not at hand."""
    measures = {row.label: row.measures[0] for row in figure.rows}
    if not all(bench.is_ready(run) for one in measures.values() for run in runs_behind(one)):
        return []
    restored = {label: one for label, one in measures.items() if isinstance(one, Restored)}
    classified = {label: one for label, one in measures.items() if isinstance(one, Classified)}
    match figure.kind:
        case "comparison":
            return list(_comparisons(restored, bench))
        case "epochs":
            files = [
                path
                for one in restored.values()
                for path in spread(sorted(bench.folder(one.run).samples.glob("*.png")), 8)
            ]
            pictures = {f"{path.stem}\ninput, output, target": read_image(path) for path in files}
            return [Gallery(pictures)] if pictures else []
        case "explanations":
            return list(_explanations(classified, bench))
        case "errors":
            return [gallery for one in classified.values() for gallery in _errors(one, bench)]
        case _:
            items = [item for one in classified.values() for item in _items(one, bench, 8)]
            return [Gallery({item.name: bench.corpus.read(item)["visible"] for item in items})]


def _items(measure: Restored | Classified, bench: Workbench, most: int | None) -> list[Item]:
    return spread(bench.corpus.for_testing(measure.run.images, measure.subset), most)


def _comparisons(measures: dict[str, Restored], bench: Workbench) -> Iterator[Gallery]:
    for item in _items(next(iter(measures.values())), bench, _EXAMPLES):
        pictures: dict[str, np.ndarray] = {}
        for label, measure in measures.items():
            result = restoration(measure, bench, item)
            scores = result.scores()
            pictures[f"original\n{item.name}"] = result.target
            pictures[f"floor\n{scores['floor_psnr']:.2f} dB"] = result.floor
            pictures[f"{label}\n{scores['psnr']:.2f} dB"] = result.restored
        yield Gallery(pictures)


def _explanations(measures: dict[str, Classified], bench: Workbench) -> Iterator[Gallery]:
    for item in _items(next(iter(measures.values())), bench, _EXAMPLES):
        pictures = {}
        for label, measure in measures.items():
            photo = bench.pixels(measure.images, item)["visible"]
            result = bench.classifier(measure.run)(photo, explain=True)
            pictures[f"{label}\n{label_of(item)}, named {result.label}"] = result.overlay()
        yield Gallery(pictures)


def _errors(measure: Classified, bench: Workbench) -> Iterator[Gallery]:
    """The most confident mistakes, each as it was and as the classifier got it."""
    items, records = _items(measure, bench, None), read_records(file_of(measure, bench.out))
    for at, record in records.query("rank > 1").nlargest(_EXAMPLES, "probability").iterrows():
        item = items[at]
        named = f"named {record['label']} at {record['probability']:.0%}"
        yield Gallery(
            {f"{stream}\n{item.name}": image for stream, image in bench.corpus.read(item).items()}
            | {
                f"{stream}, restored\n{named}": image
                for stream, image in bench.pixels(measure.images, item).items()
            }
        )
