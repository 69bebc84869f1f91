"""`thervis.results`: a folder that `thervis reproduce` wrote, as pandas tables."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from thervis.errors import ThervisError, listed
from thervis.experiments.reproduction.measuring import read_records
from thervis.files import PathLike, cell_text

FORMAT_VERSION = 1
MARKER = "reproduction.json"


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder, self.about = folder, read_marker(folder)
        if not (folder / "tables.json").exists():
            raise ThervisError(f"{folder} has no tables yet. Repeat its command to finish them.")
        index = json.loads((folder / "tables.json").read_text("utf-8"))
        self._index = {int(number): entry for number, entry in index.items()}
        self.titles: dict[int, str] = {n: entry["title"] for n, entry in self._index.items()}

    @property
    def claims(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "claims.csv")

    def table(self, number: int) -> pd.DataFrame:
        self._entry(number)
        path = self.folder / f"table-{number:02}.csv"
        text = {"part": cell_text, "dataset": cell_text}
        return pd.read_csv(path, converters=text, keep_default_na=False, na_values=[""])

    def predictions(self, number: int) -> pd.DataFrame:
        """The records behind a table: for most, one line for each method and test image."""
        return pd.concat(
            [
                read_records(self.folder / "predictions" / f"{name}.csv").assign(method=method)
                for method, names in self._entry(number)["predictions"].items()
                for name in names
            ],
            ignore_index=True,
        )

    def _entry(self, number: int) -> dict[str, Any]:
        if number not in self._index:
            raise ThervisError(f"{self.folder} has only the tables {listed([*self._index], 30)}.")
        return dict(self._index[number])

    def __repr__(self) -> str:
        heading = "The {paper} paper on {data}, at the {scale} scale".format(**self.about)
        return "\n".join([heading, *(f"Table {n}: {title}" for n, title in self.titles.items())])


def results(folder: PathLike) -> Results:
    return Results(Path(folder))


def read_marker(folder: Path) -> dict[str, Any]:
    try:
        about = dict(json.loads((folder / MARKER).read_text("utf-8")))
    except (OSError, ValueError) as error:
        raise ThervisError(
            f"{folder} has no readable {MARKER}. Give a folder that thervis reproduce wrote."
        ) from error
    if about["format_version"] > FORMAT_VERSION:
        raise ThervisError(
            f"{folder} has format version {about['format_version']}. Upgrade thervis."
        )
    return about
