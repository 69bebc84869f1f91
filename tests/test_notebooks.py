from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_something(path):
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": FOLDER}}).execute()
    # A widget catches its function's errors and shows them, so they fail no cell.
    widgets = notebook.metadata.get("widgets", {}).values()
    holders = [
        *notebook.cells,
        *(one["state"] for kind in widgets for one in kind["state"].values()),
    ]
    outputs = [output for holder in holders for output in holder.get("outputs", ())]
    assert [output for output in outputs if output["output_type"] == "error"] == []
    assert any("text/html" in output.get("data", ()) for output in outputs)
