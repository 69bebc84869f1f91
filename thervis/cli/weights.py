"""`thervis weights`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from thervis.cli.common import Folders
from thervis.errors import ThervisError

app = App(name="weights", help="List, inspect, import, export and pack weights.")


@app.command(name="list")
def list_released() -> None:
    """List the weights that come with thervis."""
    from thervis.store.weights import read_weights, released

    for name in released():
        card = read_weights(name).card
        job = f"{card.task} {' + '.join(card.streams)}"
        print(f"{name:<20} {job:<28} trained on {', '.join(card.training['settings']['data'])}")


@app.command
def show(weights: str, /) -> None:
    """Print a model's card: its inputs, training, scores and assumptions.

    Args:
        weights: A released name, a weight file, a run folder or an .h5 file.
    """
    from thervis.store.weights import read_weights

    print(json.dumps(read_weights(weights).card.summary(), indent=2, ensure_ascii=False))


@app.command(name="import")
def import_h5(
    file: Path,
    /,
    *,
    out: Path | None = None,
    channel_order: Literal["RGB", "BGR"] | None = None,
    pixel_range: tuple[float, float] | None = None,
    classes: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    thermal_window: tuple[float, float] | None = None,
    visible_upscaler: str | None = None,
    thermal_upscaler: str | None = None,
) -> None:
    """Convert one of the authors' .h5 models, correcting any assumption about it.

    Args:
        file: A whole-model file from TensorFlow 1.9 or 2.x.
        out: The weight file to write. The default is the same name, here, as .safetensors.
        channel_order: The order that the model was trained on, if not BGR.
        pixel_range: What grey levels 0 and 255 were scaled to, if not 0 and 1.
        classes: The class names, in the model's order.
        thermal_window: The thermal values that were scaled like grey levels 0 and 255.
        visible_upscaler: The weights that enlarge PlantMC's photos, or bicubic.
        thermal_upscaler: The weights that enlarge PlantMC's frames, or bicubic.
    """
    from dataclasses import replace

    from thervis.store.weights import SUFFIX, read_weights

    out = out or Path(file.stem + SUFFIX)
    if out.exists():
        raise ThervisError(f"{out} exists already. Remove it or choose another --out.")
    upscalers = {
        stream: str(Path(name).resolve()) if Path(name).is_file() else name
        for stream, name in (("visible", visible_upscaler), ("thermal", thermal_upscaler))
        if name
    }
    weights = read_weights(file)
    card = weights.card.override(
        channel_order, pixel_range, classes, thermal_window, upscalers or None
    )
    weights.build()  # A misshapen tensor should fail now, not on first use.
    replace(weights, card=card).save(out)
    print(f"Wrote {out}, a model to {card.task} images.", *card.notes, sep="\n")


@app.command
def export(
    weights: str,
    /,
    *,
    format: Literal["keras", "onnx", "litert"],
    out: Path | None = None,
    size: int | None = None,
) -> None:
    """Write a model for other programs, with its card beside it as JSON.

    Args:
        weights: A released name, a weight file, a run folder or an .h5 file.
        format: The format to write.
        out: The file to write. The default is the model's name, here.
        size: The side of a restorer's input in LiteRT. The default is the paper's.
    """
    from thervis.store import export as exports
    from thervis.store.weights import read_weights

    out = out or Path(Path(weights).resolve().stem + exports.SUFFIXES[format])
    exports.export(read_weights(weights), out, format, size)
    print(f"Wrote {out} and {out}.json")


@app.command
def pack(
    weights: str, /, *, data: Folders, licence: str, out: Path, note: list[str] | None = None
) -> None:
    """Write a run's best weights as one float16 file, with test scores on its card.

    Args:
        weights: A run folder or a weight file.
        data: The dataset folders to score it on.
        licence: The training data's source and licence.
        out: The weight file to write.
        note: Something that users of the weights should know. It may be repeated.
    """
    from thervis.experiments import release

    print(release.pack(weights, out, data, licence, note or ()))
