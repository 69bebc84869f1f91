"""The commands that train and score models."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from thervis.cli.common import DEFAULT_DEBLUR, Folders, Style, finish
from thervis.errors import ThervisError
from thervis.progress import say


def demo(*, out: Path = Path("thervis-demo")) -> None:
    """Blur, deblur, classify and upscale a real photo, and write a report.

    Args:
        out: The folder for report.html.
    """
    from thervis.experiments import demo as demos

    print(f"Open {demos.demo(out)}")


def train(
    network: str,
    /,
    *,
    data: Folders | None = None,
    out: Path,
    recipe: Literal["tuned", "paper"] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    start_from: Annotated[str | None, Parameter(name="--from")] = None,
    style: Style | None = None,
    fold: int | None = None,
    seed: int | None = None,
    config: Path | None = None,
) -> None:
    """Train a network. The same command resumes an interrupted run.

    Args:
        network: dinov2, which learns your own classes in minutes; compact-deblur,
            compact-sr-visible or compact-sr-thermal; the papers' pi-nmd, pi-clas, plant-sr-visible,
            plant-sr-thermal or plant-mc; or a comparison method: blind-deconvolution, deblur-nerf,
            deblurgan, aar, omncnn, t-cnn, alexnet, cnndiag, srcnn or rrdb-gan.
        data: Dataset folders.
        out: The run folder.
        recipe: tuned, the default, fits a time budget; paper is as published.
        minutes: How long to train. The tuned recipes default to 30, but dinov2 stops by itself.
        steps: How many steps to train, instead of minutes.
        start_from: Weights to fine-tune.
        style: The blur style, or the super-resolution protocol.
        fold: Which fold to keep for testing, from 0.
        seed: Decides the split, the starting weights and the examples.
        config: A TOML file of further settings, like a run folder's settings.toml.
    """
    from thervis.training import session

    options = {"data": data, "recipe": recipe, "minutes": minutes, "steps": steps, "seed": seed}
    session.train(network, out, config, start_from=start_from, style=style, fold=fold, **options)
    print(f"The run is in {out}. Score it with: thervis evaluate {out} --data DIR")


def evaluate(
    weights: str,
    /,
    *,
    data: Folders,
    style: Style | None = None,
    fold: int | None = None,
    deblur: bool = False,
    deblur_weights: str | None = None,
    stress: bool = False,
    out: Path | None = None,
) -> None:
    """Score a model on the images of a dataset that it never saw.

    Args:
        weights: A released name, a weight file, a run folder or an .h5 file.
        data: Dataset folders.
        style: The blur style or super-resolution protocol. The default is the model's own.
        fold: Score this fold only, from 0.
        deblur: Score a classifier on deblurred photos too.
        deblur_weights: Deblur with these weights instead of the default ones.
        stress: Score a restorer on other blurs, noise, sharp photos or other filters too.
        out: The folder for tables and plots. The default is a new one in evaluations/.
    """
    from itertools import count

    from thervis.experiments import evaluation

    name = f"{Path(weights).resolve().stem}-on-{data[0].resolve().name}"
    unused = (
        Path("evaluations", name + (f"-{number}" if number > 1 else "")) for number in count(1)
    )
    out = evaluation.check_folder(out or next(path for path in unused if not path.exists()))
    restorer = deblur_weights or (DEFAULT_DEBLUR if deblur else None)
    result = evaluation.evaluate(weights, data, style, fold, restorer, stress)
    print(result)
    result.save(out)
    print(f"\nThe full tables and any plots are in {out}")
    for problem in result.problems:
        say(f"Error: {problem}")
    finish(len(result.problems), 1)


def reproduce(
    paper: Literal["deblurring", "super-resolution"],
    /,
    *,
    data: Path,
    out: Path,
    scale: Literal["smoke", "cpu", "paper"],
    table: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    open_data: Folders | None = None,
    weights: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    dry_run: bool = False,
) -> None:
    """Re-run a paper's experiments and write its tables. The same command resumes.

    Args:
        paper: Which paper.
        data: The dataset that takes TherVisDb's place.
        out: The folder for the tables, plots and report.html.
        scale: smoke takes minutes and shows nothing; cpu takes hours; paper is as published.
        table: Run only what these tables need.
        open_data: The datasets that take PlantVillage's and PlantDoc's place.
        weights: NETWORK=FILE, to use given weights in place of training that network.
        dry_run: List the runs and their estimated time, and stop.
    """
    from thervis.experiments.reproduction import command

    if odd := [pair for pair in weights or () if "=" not in pair]:
        raise ThervisError(f"Write --weights as NETWORK=FILE, such as pi-nmd={odd[0]}.")
    given = dict(pair.split("=", 1) for pair in weights or ())
    if dry_run:
        print(command.forecast(paper, data, out, scale, table, open_data or (), given))
    else:
        command.reproduce(paper, data, out, scale, table, open_data or (), given)
        print(f"Open {out / 'report.html'}")
