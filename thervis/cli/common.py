"""What several commands share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from thervis.errors import ThervisError
from thervis.progress import say, track

Style = Literal["natural", "published"]
Precision = Annotated[
    Literal["auto", "exact", "fast"],
    Parameter(help="How much accuracy to trade for speed: exact none, auto little, fast more."),
]
Folders = Annotated[list[Path], Parameter(consume_multiple=True)]

DEFAULT_DEBLUR = "pi-nmd"


def for_each[T](jobs: Sequence[T], work: Callable[[T], None], description: str) -> int:
    """Do every job, naming those that fail, and count the failures."""
    failures = 0
    for job in track(jobs, description, len(jobs)):
        try:
            work(job)
        except ThervisError as error:
            say(f"Error: {error}")
            failures += 1
    return failures


def finish(failures: int, total: int) -> None:
    """Exit with status 1 if any job failed."""
    if failures and total > 1:
        say(f"{failures} of {total} files failed.")
    if failures:
        raise SystemExit(1)


def require_inputs(inputs: Sequence[Path]) -> None:
    """Fail before a model is loaded if there is nothing for it to do."""
    if not inputs:
        raise ThervisError("Give at least one image or folder.")
    if not any(path.exists() for path in inputs):
        raise ThervisError("\n".join(f"{path} does not exist. Check the path." for path in inputs))
    if len(inputs) == 1:
        from thervis.images.photos import TooLargeError, open_image

        try:
            with open_image(inputs[0]):
                pass
        except TooLargeError:
            raise
        except ThervisError:
            pass  # It may be a folder or a thermal frame, which other readers judge.
