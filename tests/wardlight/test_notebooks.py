"""The tutorial in a real kernel, and what displays itself there."""

import os
import re

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

import wardlight
from datamodules.table.simulator import simulate
from explain.figures import response
from tests.helpers import QUICK, ROOT
from wardlight import cli

LOCAL = Config({"KernelManager": {"transport": "ipc"}})
MARKUP = "<img src=x>"


def test_the_tutorial_runs_and_shows_its_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook = nbformat.read(ROOT / "examples/tutorial.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    NotebookClient(notebook, timeout=600, config=LOCAL).execute(
        env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    shown = {cell.source.splitlines()[-1]: cell.outputs for cell in cells}
    for line, outputs in shown.items():
        assert not [each for each in outputs if each.get("name") == "stderr"], line
        assert sum("image/png" in each.get("data", {}) for each in outputs) == (".plot(" in line)
    assert not re.search("Missing:|Warning", str(shown))
    assert "beats a random ranking" in shown["run"][-1].data["text/html"]
    for line, text in {"run": "AUROC", "model": "risk of died", "why": "of 40 cases"}.items():
        assert text in shown[line][-1].data["text/html"]
    assert "40/40" in "".join(each.get("text", "") for each in shown["why"])


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    table = simulate(200).rename(columns={"creatinine": MARKUP})
    settings = ("experiment=table", "model=logistic", "explain=none", "explainer.cases=4")
    folder = tmp_path_factory.mktemp("run")
    run = wardlight.train(table, *QUICK, *settings, "data.target=died", run_dir=folder)
    return run, table.drop(columns=["died", "patient_id"])


def test_every_row_is_explained_in_its_order(small):
    run, table = small
    model, rows = wardlight.load(run), table.head(70)
    why = model.explain(rows)
    np.testing.assert_allclose(why.cases["estimate"], model.predict(rows)["p_1"], atol=1e-5)
    for each in (model, why):
        assert "&lt;img" in each._repr_html_()
        assert MARKUP not in each._repr_html_()
    with pytest.raises(wardlight.InputError, match="was not explained"):
        why.plot("nobody")


def test_the_command_line_says_when_it_takes_a_sample(small, tmp_path, monkeypatch, caplog):
    run, table = small
    monkeypatch.setattr(cli, "MOST_EXPLAINED", 2)
    table.head(9).to_csv(file := tmp_path / "new.csv", index=False)
    assert cli.main(["explain", str(run.folder), str(file), "--out", str(tmp_path / "why")]) == 0
    for text in (caplog.text, (tmp_path / "why/report.html").read_text()):
        assert "Only 2 of the 9 rows are explained" in text


def test_a_models_plot_is_its_predictions_for_the_typical_case(small):
    model = wardlight.load(small[0])
    axes = next(own for own in model.plot().axes if own.get_title("left") == MARKUP)
    values, risks = axes.lines[0].get_data()
    typical = {
        f.label: f.show(f.typical) if f.categories else f.typical for f in model.model.schema.static
    }
    found = model.predict(typical | {MARKUP: values[-1]})
    assert found["p_1"].item() == pytest.approx(risks[-1], abs=1e-5)


def test_an_icu_run_draws_its_model_and_a_stay(run):
    why = run.explanations
    assert why.plot(why.cases["id"][0], "ig").axes[0].has_data()
    assert len(wardlight.load(run).plot().axes) == response.PANELS
