"""A draft of a paper's methods section, from what the run really did."""

import re
from importlib.metadata import version
from importlib.resources import files

import yaml

from wardlight import __version__
from wardlight.config.compose import options
from wardlight.config.settings import Settings
from wardlight.report.pages import TEMPLATES
from wardlight.run.folder import Run
from zoo.core.estimator import Estimator
from zoo.core.model import Model


class References:
    """Numbers the works in the order in which they are first cited."""

    def __init__(self) -> None:
        self.known = yaml.safe_load((files(__package__) / "references.yaml").read_text("utf-8"))
        self.cited: list[str] = []

    def cite(self, key: str) -> str:
        """Nothing for a model or an explainer that has no entry."""
        if (work := self.known.get(key)) is None:
            return ""
        if work not in self.cited:
            self.cited.append(work)
        return f" [{self.cited.index(work) + 1}]"


def _described(model: Model) -> str:
    """Its line in `wardlight list`, without the kinds of data before it or a remark after it."""
    line = "" if model.is_custom else options("model").get(model.name, "")
    line = re.sub(r"^[^:,]*: |, (and )?the .*|\.$", "", line)
    return re.sub(r"^[A-Z](?=[a-z]*[ -])", lambda first: first[0].lower(), line)


def draft(run: Run, settings: Settings, model: Model) -> str:
    references = References()
    text = TEMPLATES.get_template("methods.md").render(
        settings=settings,
        metrics=run.metrics,
        model=model,
        task=model.task,
        description=_described(model),
        hparams={k: v for k, v in model.hparams.items() if isinstance(v, int | float)},
        is_network=not isinstance(model, Estimator),
        was_searched=(run.folder / "search.csv").exists(),
        cite=references.cite,
        cited=references.cited,
        software=f"Wardlight {__version__} and PyTorch {version('torch')}",
    )
    # The template has a line for each sentence, and an author wants to paste whole paragraphs.
    return re.sub(r"(?<=\S)\n(?!\n|\d+\. |\Z)", " ", text)
