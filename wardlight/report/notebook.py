"""How a run and a model show themselves in a notebook."""

from typing import Any

from matplotlib.figure import Figure

from datamodules.core.errors import InputError, suggest
from datamodules.core.task import HourlyTask
from explain.figures import response
from explain.figures.notebook import displayable
from wardlight.report import flow, plots, wording
from wardlight.report.pages import TEMPLATES
from wardlight.run.folder import Run
from wardlight.scoring.participants import parameter_count
from zoo.core.model import Model

RUN_PLOTS = ("scores", "flow", "importance")


def run_html(run: Run) -> str:
    metrics = run.metrics
    return str(_macros().run(run, metrics, list(wording.caveats(metrics))))


def model_html(model: Model) -> str:
    return str(_macros().model(model, parameter_count(model)))


def _macros() -> Any:
    return TEMPLATES.get_template("notebook.html").module


def run_plot(run: Run, what: str) -> Figure:
    if what not in RUN_PLOTS:
        raise InputError(f"A run has no plot of '{what}'. {suggest(what, RUN_PLOTS)}")
    if what == "importance":
        return run.explanations.plot()
    metrics, task = run.metrics, run.task
    if what == "scores":
        rows = task.scored_rows(run.predictions)
        return displayable(plots.scores(rows, task, metrics.get("calibration_curve", {})))
    if "flow" not in metrics["cohort"]:
        raise InputError(
            f"{run.folder} has no flow. Delete its report.html, and train with resume={run.folder}"
        )
    return displayable(flow.diagram(metrics["cohort"]["flow"], task))


def model_plot(model: Model) -> Figure:
    has_typical_case = isinstance(model.task, HourlyTask) or not model.schema.series
    return displayable(response.responses(model) if has_typical_case else response.layers(model))
