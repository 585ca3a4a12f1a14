"""What a report shows of the model as a whole."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from datamodules.core.schema import Schema
from datamodules.core.task import ImageTask
from explain.figures import common as figures
from explain.figures import grid as grid_figures
from explain.figures import table as table_figures
from explain.kinds import figures_of
from explain.results import Explanations
from explain.wording import rules
from wardlight.report import wording
from wardlight.report.gallery import Gallery
from zoo.core.model import Model, outcome_of
from zoo.tree import Tree

RECORDINGS_SHOWN = 4


def explained(schema: Schema, found: Explanations | None, gallery: Gallery) -> dict[str, Any]:
    if found is None:
        return {"checks": {}}
    images = []
    for method, checks in found.summary().items():
        title = found.title(method)
        # A place in one image has nothing to do with that place in another.
        if checks["scale"] and len(found.cases) > 1 and not isinstance(schema.task, ImageTask):
            figure = figures.importance(found.importance(method), checks["scale"], title)
            images.append(gallery.add(f"importance-{method}", figure, "The largest attributions"))
            if not schema.series and outcome_of(schema.task).width == 1:
                figure = table_figures.beeswarm(
                    found.factors[found.factors["method"] == method], title
                )
                images.append(gallery.add(f"beeswarm-{method}", figure, "Each case's attributions"))
    return {"checks": found.summary(), "importance": images}


def recordings(table: pd.DataFrame, gallery: Gallery) -> list[Markup]:
    """The course of those recordings of several windows that have the most probable seizures."""
    if "recording" not in table:
        return []
    long = table[table["recording"].duplicated(keep=False)]
    peaks = long.groupby("recording")["p_seizure"].max().nlargest(RECORDINGS_SHOWN)
    return [
        gallery.add(
            f"recording-{number}",
            grid_figures.recording(long[long["recording"] == name]),
            "Seizure probability over time",
        )
        for number, name in enumerate(peaks.index, 1)
    ]


def views(first: Model, last: Model, folders: list[Path], gallery: Gallery) -> dict[str, Any]:
    """What the callbacks left in each fold's folder. All but importance is the `first` fold's."""
    task, content = first.schema.task, dict[str, Any]()
    if (tables := [_read(folder / "views.json") for folder in folders])[0]:
        content |= _table_views(first, last, [own for own in tables if own], gallery)
    if probe := _read(folders[0] / "probe.json"):
        points = pd.DataFrame(probe["points"])
        clusters = [
            (
                number,
                wording.counts(own["label"].value_counts().to_dict()),
                own.eval("label != prediction").sum(),
            )
            for number, own in points.groupby("cluster")
        ]
        image = gallery.add(
            "probe", figures.probe(points, task), "Test cases, in numbered clusters"
        )
        content["probe"] = probe | {"image": image, "clusters": clusters}
    if goals := _read(folders[0] / "preferred.json"):
        figure = figures_of(first).preferred(goals, first.schema)
        content["preferred"] = gallery.add("preferred", figure, "Preferred inputs and real cases")
    if (file := folders[0] / "latent.parquet").exists():
        figure = figures.latent(pd.read_parquet(file), task)
        content["latent"] = gallery.add("latent", figure, "PCA and t-SNE of a hidden layer")
    return content


def _table_views(first: Model, last: Model, tables: list[Any], gallery: Gallery) -> dict[str, Any]:
    rows = pd.DataFrame([row for own in tables for row in own["importance"]]).dropna(axis=1)
    mean = (rows.groupby("label").sum() / len(tables)).reset_index().to_dict("records")
    effects, surrogate = table_figures.effects(tables[0], first.schema), tables[0]["surrogate"]
    shown = {
        "importance": gallery.add(
            "permutation", table_figures.importance(mean), "Feature importance"
        ),
        "effects": gallery.add("effects", effects, "Partial dependence, ICE and local effects"),
        "fidelity": surrogate and surrogate["fidelity"],
    }
    outline = rules.outline(last) if isinstance(last, Tree) else surrogate and surrogate["outline"]
    if outline:
        shown["tree"] = gallery.add("tree", table_figures.tree(outline), "A decision tree")
    anchors = {case: rule for own in tables for case, rule in own["anchors"].items()}
    return {"views": shown, "anchors": anchors}


def _read(file: Path) -> Any:
    return json.loads(file.read_text()) if file.exists() else None
