"""The command line. Commands import what they need when they run, so that help is quick."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence

from thervis.errors import ThervisError


def main(arguments: Sequence[str] | None = None) -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # thervis has its own size limit, and reports damaged files itself.
    warnings.filterwarnings("ignore", module="PIL")
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that it cannot encode

    from thervis.cli.app import app
    from thervis.progress import say

    try:
        try:
            app(arguments)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would flush again on exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except ThervisError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        say("Error: out of memory. Use smaller images or, in training, raise `accumulate`.")
        sys.exit(1)
