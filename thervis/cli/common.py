"""What several commands share."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, pairwise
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

DEFAULT_DEBLUR = "compact-deblur"


def for_each[Job, Data, Result](
    jobs: Sequence[Job],
    read: Callable[[Job], Data],
    work: Callable[[Job, Data], Result],
    description: str,
    write: Callable[[Job, Result], None] = lambda *_: None,
) -> int:
    """Do every job in order, naming those that fail, and count the failures.

    During one job's work, other threads read the next job's files and write the last one's.
    """
    failures = 0

    @contextmanager
    def counting_failures() -> Iterator[None]:
        nonlocal failures
        try:
            yield
        except ThervisError as error:
            say(f"Error: {error}")
            failures += 1

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        readings = pairwise(chain((reader.submit(read, job) for job in jobs), [None]))
        writing = writer.submit(lambda: None)
        for job, (reading, _) in zip(track(jobs, description, len(jobs)), readings, strict=True):
            assert reading is not None
            with counting_failures():
                result = work(job, reading.result())
                with counting_failures():
                    writing.result()  # Waiting keeps results from piling up in memory.
                writing = writer.submit(write, job, result)
                del result
        with counting_failures():
            writing.result()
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
