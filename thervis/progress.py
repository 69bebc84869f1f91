"""Messages and progress bars. They go to standard error, leaving standard output to results."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

# Markup is off because file and class names are printed as they are.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def bar() -> Progress:
    """A bar that shows only in a terminal or a notebook, and clears itself."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )


def track[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    if total <= 1:
        yield from items
        return
    with bar() as progress:
        yield from progress.track(items, total=total, description=description)
