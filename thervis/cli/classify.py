"""`thervis classify`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from thervis.cli.common import DEFAULT_DEBLUR, Precision, finish, for_each, require_inputs
from thervis.errors import ThervisError
from thervis.progress import say

if TYPE_CHECKING:
    import numpy as np

    from thervis.images.outputs import Input

_COLUMNS = ("path", "label", "probability")

type Job = tuple[Input, Path | None]  # an image, and its thermal frame if it has one


def classify(
    *inputs: Path,
    weights: str | None = None,
    thermal: Path | None = None,
    deblur: bool = False,
    deblur_weights: str | None = None,
    top: int = 1,
    csv: Path | None = None,
    explain: Path | None = None,
    precision: Precision = "auto",
) -> None:
    """Name the plant in each photo, or in each pair of a photo and a thermal frame.

    Args:
        inputs: Photos or folders. A two-stream model also takes FLIR files with embedded photos,
            and folders that hold visible/ and thermal/.
        weights: A released name such as dinov2-leaves, a weight file, a run folder or an .h5 file.
        thermal: The photo's frame, or a folder of frames that match the photos by name.
        deblur: Deblur each photo first.
        deblur_weights: Deblur with these weights instead of the default ones.
        top: How many of the likeliest classes to give.
        csv: A file to write the results to.
        explain: A folder to write Grad-CAM pictures to.
    """
    from thervis.files import write_csv
    from thervis.images.outputs import OutputFolder, list_inputs
    from thervis.inference.loading import load_classifier, load_restorer
    from thervis.inference.prediction import FLAGS, UNFAMILIAR

    require_inputs(inputs)
    if weights is None:
        raise ThervisError(
            "Choose a classifier with --weights, such as dinov2-leaves or pi-clas-flowers."
        )
    if top < 1:
        raise ThervisError(f"--top must be 1 or more, not {top}.")
    if csv and csv.exists() and not _is_earlier_result(csv):
        raise ThervisError(f"{csv} exists and is not an earlier result. Choose another --csv.")
    classifier = load_classifier(weights, precision)
    streams = classifier.card.streams
    if len(streams) > 1:
        jobs, problems = _pairs(inputs, thermal)
    elif thermal:
        raise ThervisError(f"{weights} takes no thermal frame. Leave out --thermal.")
    else:
        jobs, problems = (
            [(one, None) for one in list_inputs(inputs, explain, "thermal" in streams)],
            [],
        )
    restorer = None
    if deblur or deblur_weights:
        restorer = load_restorer(deblur_weights or DEFAULT_DEBLUR, "deblur", precision=precision)
    pictures = OutputFolder(explain, [source for source, _ in jobs]) if explain else None
    rows = []

    def read(job: Job) -> dict[str, np.ndarray]:
        return classifier.read(job[0].path, job[1])

    def classify_one(job: Job, images: dict[str, np.ndarray]) -> None:
        source = job[0]
        prediction = classifier(*images.values(), deblur=restorer, explain=bool(pictures))
        ranking = prediction.top(top)
        warning = [UNFAMILIAR] if prediction.unfamiliar else []
        print(
            source.path, *warning, *(f"{label} {share:.1%}" for label, share in ranking), sep="\t"
        )
        cells = [cell for entry in ranking for cell in entry]
        rows.append([str(source.path), *cells, *prediction.flags().values()])
        if pictures:
            for stream in streams:
                ending = f"-{stream}" if len(streams) > 1 else ""
                pictures.write(source, prediction.overlay(stream), "explain", ending)

    for problem in problems:
        say(f"Error: {problem}")
    failures = len(problems) + for_each(jobs, read, classify_one, "Classify")
    if csv and rows:
        ranks = range(2, min(top, len(classifier.classes)) + 1)
        others = [f"{name}_{rank}" for rank in ranks for name in _COLUMNS[1:]]
        write_csv(csv, [*_COLUMNS, *others, *(FLAGS if classifier.card.backbone else ())], rows)
    finish(failures, len(jobs) + len(problems))


def _is_earlier_result(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        first_line = file.readline(100)
    return not first_line or first_line.startswith(",".join(_COLUMNS).encode())


def _pairs(inputs: Sequence[Path], thermal: Path | None) -> tuple[list[Job], list[str]]:
    """Each photo with its frame, and what went wrong with the others."""
    from thervis.data.layout import File, has_streams, list_files
    from thervis.data.pairing import match
    from thervis.images.outputs import Input, list_inputs

    if thermal is None and not all(map(has_streams, inputs)):
        return [(source, None) for source in list_inputs(inputs)], []
    if thermal is None:
        pairings = [match(list_files(root, "pairs"), root / "pairs.csv") for root in inputs]
    elif thermal.is_dir():
        photos, frames = list_inputs(inputs), list_inputs([thermal], thermal=True)
        files = [File(one.path, one.relative.as_posix(), None, "visible") for one in photos]
        files += [File(one.path, one.relative.as_posix(), None, "thermal") for one in frames]
        pairings = [match(files, thermal.parent / "pairs.csv", spare_frames=True)]
    elif len(inputs) == 1 and not inputs[0].is_dir():
        return [(Input(inputs[0], Path(inputs[0].name)), thermal)], []
    else:
        raise ThervisError(f"{thermal} is not a folder. Several photos need a folder of frames.")
    return (
        [
            (Input(photo.path, Path(photo.name)), frame.path)
            for one in pairings
            for photo, frame in one.pairs
        ],
        [problem for one in pairings for problem in one.problems],
    )
