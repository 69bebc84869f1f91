"""The table of commands."""

from importlib import metadata

from cyclopts import App, Parameter

from thervis.cli import classify, data, experiments, restore, weights

app = App(
    name="thervis",
    help="Deblur, upscale and classify visible and thermal plant images.",
    version=lambda: metadata.version("thervis"),
    default_parameter=Parameter(negative=()),
    result_action="return_none",
)
for command in (
    *(experiments.demo, restore.blur, restore.deblur, restore.upscale, classify.classify),
    *(experiments.train, experiments.evaluate, experiments.reproduce, data.app, weights.app),
):
    app.command(command)
