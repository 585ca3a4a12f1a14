"""A user's own network or estimator, and DataFrames, in the pipeline."""

import shutil

import numpy as np
import pytest
import torch
from sklearn.ensemble import ExtraTreesClassifier
from torch import nn

import wardlight
from datamodules.table.simulator import simulate
from tests.helpers import QUICK, ROOT, fit
from zoo import saving
from zoo.core.custom import find_class
from zoo.gru import GRU

BRIEF = (*QUICK, "explainer.cases=2", "explainer.latent_cases=12")
TABLE = (*BRIEF, "experiment=table", "data.target=died")


def test_a_saved_folder_never_imports_and_named_code_predicts_and_fine_tunes(tables, tmp_path):
    file, marker = tmp_path / "net.py", tmp_path / "imported"
    file.write_text(
        (ROOT / "examples/my_net.py").read_text() + f"open({str(marker)!r}, 'w').close()"
    )
    model = f"{file}:MyNet"
    data = {"path": tables}
    run = wardlight.train(*BRIEF, "model.width=8", model=model, data=data, run_dir=tmp_path / "a")
    assert not run.missing
    assert str(tmp_path) not in "".join(f.read_text() for f in run.folder.glob("model/*.[jym]*"))
    marker.unlink()
    for attempt in (
        lambda: wardlight.load(run),
        lambda: saving.load(run.folder / "model"),
        lambda: wardlight.train(resume=run),
        lambda: wardlight.train(config=run.folder / "config.yaml"),
        lambda: wardlight.train(*BRIEF, pretrained=run),
    ):
        with pytest.raises(wardlight.InputError, match=r"never imports.* model=\S+:MyNet"):
            attempt()
    assert not marker.exists()

    found = run.predictions[["id", "hour"]].merge(wardlight.load(run, model=model).predict(tables))
    np.testing.assert_allclose(found["p_death"], run.predictions["p_death"], atol=1e-5)
    still = {"optimizer": {"learning_rate": 1e-9}, "run_dir": tmp_path / "b"}
    tuned = wardlight.train(*BRIEF, pretrained=run, model=model, **still)
    old, new = (wardlight.load(each, model=model).model.network for each in (run, tuned))
    torch.testing.assert_close(old.attention.in_proj_weight, new.attention.in_proj_weight)

    shutil.copy(file, other := tmp_path / "other.py")
    other.write_text(other.read_text().replace("self.embed", "self.first"))
    with pytest.raises(wardlight.InputError, match="has changed"):
        wardlight.load(run, model=f"{other}:MyNet")


class Recurrent(nn.Module):
    def __init__(self, inputs, outputs, fault=""):
        super().__init__()
        self.gru = nn.GRU(inputs, 4, batch_first=True, bidirectional=fault == "both ways")
        self.output, self.fault = nn.Linear(4 + 4 * (fault == "both ways"), outputs), fault

    def forward(self, x, lengths):
        scores = self.output(self.gru(x)[0])
        if self.fault == "length":
            return scores + lengths[:, None, None] / 50
        return scores[:, -1] if self.fault == "shape" else scores


@pytest.mark.parametrize(
    ("kind", "fault", "words"),
    [
        ("icu", "both ways", "later hours"),
        ("icu", "length", "later hours or the stay's length"),
        ("event_log", "both ways", "padding"),
        ("table", "shape", r"must give \[case, step, outputs\]"),
    ],
)
def test_a_network_that_would_mislead_is_refused(kind, fault, words, modules):
    saving.build(Recurrent, modules[kind].schema)
    with pytest.raises(wardlight.InputError, match=words):
        saving.build(Recurrent, modules[kind].schema, fault=fault)


def test_weight_averaging_takes_every_norms_statistics(modules):
    data = modules["table"]
    model = fit(find_class(f"{ROOT}/examples/my_net.py:MyNet"), data, 4)
    states = model.network.embed(model.encoder(next(data.batches("train"))))[:, 0]
    torch.testing.assert_close(model.network.norm.running_var, states.var(0), rtol=0.35, atol=0)
    torch.testing.assert_close(model.network.norm.running_mean, states.mean(0), rtol=0, atol=0.1)


def test_a_subclass_of_a_zoo_model_saves_and_loads(data, batch, tmp_path):
    class Mine(GRU):
        pass

    saving.save(model := Mine(data.schema, hidden_size=5).eval(), tmp_path)
    assert torch.equal(saving.load(tmp_path, Mine)(batch).logits, model(batch).logits)


@pytest.mark.parametrize("model", [ExtraTreesClassifier, "sklearn.svm:LinearSVC"])
def test_a_scikit_learn_classifier_on_a_dataframe(model, tmp_path):
    table = simulate(300)
    own = ["model.n_estimators=15"] * isinstance(model, type)
    run = wardlight.train(table, *TABLE, *own, model=model, run_dir=tmp_path)
    assert not run.missing
    assert run.metrics["test"]["auroc"]["value"] > 0.6
    assert run.metrics["checks"]["shap"]["completeness_error"]["max"] < 0.01
    loaded = wardlight.load(run, model=model)
    found = run.predictions[["id"]].merge(loaded.predict(table))
    np.testing.assert_allclose(found["p_1"], run.predictions["p_1"], atol=1e-6)
    assert not own or len(loaded.model.estimator.estimators_) == 15
    run.report.unlink()
    assert wardlight.train(resume=run, model=model).report.exists()


def test_a_stored_estimator_may_hold_no_function(modules, tmp_path):
    model = saving.build(ExtraTreesClassifier, modules["table"].schema, n_estimators=2)
    model.estimator.planted = shutil.rmtree
    model.fit(modules["table"].batches("train"))
    saving.save(model, tmp_path)
    with pytest.raises(wardlight.InputError, match=r"rmtree.*not trusted"):
        saving.load(tmp_path, ExtraTreesClassifier)


def test_a_class_that_no_file_has_trains_on_two_processes(tmp_path):
    class Local(nn.Linear):
        def forward(self, x, lengths):
            return super().forward(x)

    settings = {"model": Local, "trainer": {"devices": 2}, "explain": "none", "run_dir": tmp_path}
    run = wardlight.train(*TABLE, data={"path": simulate(200)}, **settings)
    assert run.predictions["id"].is_unique
    assert len(wardlight.load(run, model=Local).predict(simulate(7))) == 7


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["model=nowhere.py:Net"], "cannot be imported"),
        (["model=sklearn.svm:SVD"], "Did you mean 'SV[CR]'"),
        (["model=sklearn.svm:SVC", "model.see=1"], "unexpected keyword argument 'see'"),
        (["model=collections:Counter"], "no torch.nn.Module"),
    ],
)
def test_a_mistake_is_named(settings, words, tmp_path):
    with pytest.raises(wardlight.InputError, match=words):
        wardlight.train(*TABLE, *settings, run_dir=tmp_path / "run")
    assert not list(tmp_path.iterdir())
