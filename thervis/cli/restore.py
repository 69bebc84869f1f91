"""The commands that turn images into images."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from thervis.cli.common import DEFAULT_DEBLUR, Precision, Style, finish, for_each, require_inputs
from thervis.errors import ThervisError

if TYPE_CHECKING:
    import numpy as np

    from thervis.images.outputs import Input

type Conversion = Callable[[Input, np.ndarray], np.ndarray]


def blur(
    *inputs: Path,
    out: Path,
    style: Style = "natural",
    length: float = 30,
    shake: float = 0.005,
    seed: int = 0,
) -> None:
    """Blur photos as a shaking camera would, with a new path for each.

    Args:
        inputs: Photos, or folders of them.
        out: The folder for the results.
        style: natural is what a camera does; published is what the authors' code does.
        length: The length of the camera's path, in pixels.
        shake: How abruptly the path turns.
        seed: With a photo's name, it decides the path.
    """
    from zlib import crc32

    import numpy as np

    from thervis.data import blur as blurring

    blurring.check_blur(style, length, shake)
    if seed < 0:
        raise ThervisError(f"The seed must be 0 or more, not {seed}.")

    def blur_one(source: Input, photo: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng((seed, crc32(bytes(source.relative.with_suffix("")))))
        return blurring.blur(photo, rng, style, length, shake)

    _convert(inputs, out, "blur", lambda: blur_one)


def deblur(
    *inputs: Path, out: Path, weights: str = DEFAULT_DEBLUR, precision: Precision = "auto"
) -> None:
    """Remove motion blur from photos of any size.

    Args:
        inputs: Photos, or folders of them.
        out: The folder for the results.
        weights: A released name, a weight file, a run folder or an .h5 file.
    """
    _convert(inputs, out, "deblur", lambda: _restoring(weights, "deblur", "visible", precision))


def upscale(
    *inputs: Path,
    out: Path,
    thermal: bool = False,
    weights: str | None = None,
    precision: Precision = "auto",
) -> None:
    """Enlarge photos or thermal frames three times.

    Args:
        inputs: Images, or folders of them.
        out: The folder for the results.
        thermal: Read thermal frames, and write TIFFs in the same units.
        weights: A released name, a weight file, a run folder or an .h5 file. The default is
            compact-sr-visible or compact-sr-thermal.
    """
    stream = "thermal" if thermal else "visible"
    source = weights or f"compact-sr-{stream}"
    _convert(
        inputs, out, "upscale", lambda: _restoring(source, "upscale", stream, precision), thermal
    )


def _restoring(weights: str, task: str, stream: str, precision: Precision) -> Conversion:
    from thervis.inference.loading import load_restorer

    restorer = load_restorer(weights, task, stream, precision)
    return lambda _, image: restorer(image)


def _convert(
    inputs: Sequence[Path],
    out: Path,
    action: str,
    load: Callable[[], Conversion],
    thermal: bool = False,
) -> None:
    from thervis.images.outputs import OutputFolder, list_inputs
    from thervis.images.photos import read_image
    from thervis.images.thermal import read_thermal

    require_inputs(inputs)
    sources = list_inputs(inputs, out, thermal)
    folder = OutputFolder(out, sources)

    def read(source: Input) -> np.ndarray:
        return read_thermal(source.path) if thermal else read_image(source.path)

    def write(source: Input, result: np.ndarray) -> None:
        print(folder.write(source, result, action))

    finish(for_each(sources, read, load(), action.capitalize(), write), len(sources))
