"""The callbacks on a plain LightningModule, against closed forms."""

import numpy as np
import pandas as pd
import pytest
import torch
from captum.attr import DeepLift
from lightning.pytorch import LightningModule
from lightning.pytorch.loggers import WandbLogger
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader, Subset, SubsetRandomSampler, TensorDataset

from callbacks import Attributions, ConceptRelevance, LatentProjection
from datamodules.core.errors import InputError
from tests.helpers import trainer

WEIGHTS = torch.tensor([0.0, 2.0, -1.0, 0.0])
X = torch.randn(60, 4, generator=torch.Generator().manual_seed(0))
X[:, 3] = 7
Y = (X @ WEIGHTS > 0).long()


class Module(LightningModule):
    def __init__(self, function=lambda self, x: self.linear(x), **layers):
        super().__init__()
        torch.manual_seed(0)
        self.function, self.linear = function, nn.Linear(4, 1)
        self.linear.weight.data, self.linear.bias.data = WEIGHTS[None].clone(), torch.zeros(1)
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, *inputs):
        return self.function(self, *inputs)

    def test_step(self, *_):
        pass


def explain(module, loader, methods=("ig",), **options):
    why = Attributions(methods, cases=12, progress=False, **options)
    trainer(callbacks=[why]).test(module, loader, verbose=False)
    return why.result


def assert_closed_form(result, rows=X):
    """IG of a logistic model shares the change in risk by the terms of the log-odds."""
    found, cases = result.to_shap("ig"), X[result.cases["id"].astype(int).tolist()]
    reference = rows.sort(0).values[len(rows) // 2]
    terms, risks = (cases - reference) * WEIGHTS, (cases @ WEIGHTS).sigmoid()
    truth = terms / terms.sum(1, keepdim=True) * (risks - (reference @ WEIGHTS).sigmoid())[:, None]
    columns = [int(name[1:]) for name in found.feature_names]
    np.testing.assert_allclose(found.values, truth[:, columns], atol=5e-3)
    np.testing.assert_allclose(found.base_values + found.values.sum(1), risks, atol=5e-3)


@pytest.mark.parametrize(
    "function",
    [
        lambda self, x: self.linear(x),
        lambda self, x: self.linear(x).squeeze(),
        lambda self, x: self.linear(x).sigmoid()[:, 0],
        lambda self, x: torch.cat([-self.linear(x), self.linear(x)], 1) / 2,
        lambda self, x: nn.functional.pad(self.linear(x), (1, 0)).softmax(1),
    ],
    ids=["a column", "a vector", "probabilities", "two logits", "a softmax"],
)
def test_each_form_of_output_means_the_same(function):
    loader = DataLoader(TensorDataset(X, Y), 16, shuffle=True)
    assert_closed_form(explain(Module(function), loader))


def test_only_the_samplers_cases_are_explained_under_their_own_positions():
    loader = DataLoader(TensorDataset(X, Y), 8, sampler=SubsetRandomSampler(range(29, 60)))
    result = explain(Module(), loader)
    assert result.cases["id"].astype(int).min() >= 29
    assert_closed_form(result, X[29:])


def test_any_batch_through_a_function_and_baselines_of_ones_own():
    loader = DataLoader([{"labs": x, "died": y} for x, y in zip(X, Y, strict=True)], 16)
    with pytest.raises(InputError, match="unpack="):
        explain(Module(), loader)
    result = explain(Module(), loader, unpack=lambda b: (b["labs"], b["died"]), baselines=X[:5])
    assert_closed_form(result, X[:5])


def test_missing_values_reach_the_module_as_they_are():
    gaps = X.masked_fill((torch.arange(60) % 2 == 0)[:, None] & (torch.arange(4) == 0), torch.nan)
    module = Module(lambda self, x: self.linear(x.nan_to_num()) + x[:, :1].isnan())
    result = explain(module, DataLoader(TensorDataset(gaps, Y), 16), ["ig", "shap", "lime"])
    truth = module(gaps).sigmoid()[result.cases["id"].astype(int).tolist(), 0].detach()
    np.testing.assert_allclose(result.cases["estimate"], truth, atol=1e-6)
    assert result.attributions["attribution"].notna().all()


def ragged():
    def collate(cases):
        cases = sorted(cases, key=lambda case: -len(case[0]))
        lengths = torch.tensor([len(x) for x, _ in cases])
        return (
            pad_sequence([x for x, _ in cases], True),
            lengths,
            torch.stack([y for _, y in cases]),
        )

    cases = [(X[i : i + 2 + i % 5], Y[i]) for i in range(40)]
    return DataLoader(Subset(cases, range(40)), 8, collate_fn=collate), cases


def test_packed_sequences_from_a_collate_that_sorts():
    def function(self, x, lengths):
        return self.linear(self.gru(pack_padded_sequence(x, lengths, True))[1][0])

    (loader, cases), module = ragged(), Module(function, gru=nn.GRU(4, 4))
    result = explain(module, loader, ["ig", "occlusion", "shap", "lime"])
    for name, estimate in result.cases[["id", "estimate"]].to_numpy():
        x = cases[int(name)][0]
        assert estimate == pytest.approx(module(x[None], [len(x)]).sigmoid().item(), abs=1e-6)
        assert result.cells(name, "ig")["step"].max() == len(x) - 1
    assert result.summary()["ig"]["completeness_error"]["max"] <= 0.01


def test_a_module_that_reads_the_padding_is_refused():
    module = Module(lambda self, x, _: self.linear(self.gru(x)[0][:, -1]))
    module.gru = nn.GRU(4, 4, batch_first=True)
    with pytest.raises(InputError, match="padding"):
        explain(module, ragged()[0])


@pytest.mark.parametrize(
    "function",
    [
        lambda self, x: self.linear(x * x.softmax(1)),
        lambda self, x: self.linear(x * x.flip(1)),
        lambda self, x: self.linear(nn.functional.layer_norm(x, [4])),
        lambda self, x: self.linear(self.attention(*[x[:, None]] * 3)[0][:, 0]),
    ],
    ids=["a softmax", "a product", "layer norm", "attention"],
)
def test_lrp_refuses_what_it_has_no_rule_for(function):
    module = Module(function, attention=nn.MultiheadAttention(4, 1, batch_first=True))
    with pytest.raises(InputError, match="no rule"):
        explain(module, DataLoader(TensorDataset(X, Y), 16), ["lrp"])


@pytest.mark.parametrize(
    "name", ["DeepLift", "IntegratedGradients", "InputXGradient", "Saliency", "GradientShap"]
)
def test_captums_gradient_methods_give_a_linear_models_terms(name):
    result = explain(Module(), DataLoader(TensorDataset(X, Y), 16), [f"captum.attr.{name}"])
    found, cases = result.to_shap(), X[result.cases["id"].astype(int).tolist()]
    terms = (cases - X.sort(0).values[30]) * WEIGHTS
    np.testing.assert_allclose(found[:, "x1"].values, terms[:, 1], atol=1e-4)
    assert result.summary()[name]["comprehensiveness"]["gain"]["value"] > 0


def test_captums_ablation_is_our_occlusion_and_an_unsound_method_is_refused():
    loader = DataLoader(TensorDataset(X, Y), 16)
    result = explain(Module(), loader, ["occlusion", "captum.attr.FeatureAblation"])
    ours, theirs = (result.to_shap(name).values for name in result.summary())
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    with pytest.raises(InputError, match=r"DeepLift.*add up"):
        explain(Module(lambda self, x: self.linear((3 * x).tanh())), loader, [DeepLift])
    with pytest.raises(InputError, match="needs a 'layer'"):
        explain(Module(), loader, ["captum.attr.LayerConductance"])


def test_concepts_and_a_latent_layer_of_a_plain_module(tmp_path):
    module = Module(lambda self, x: (self.concepts(x) * self.relevance(x)).sum(1))
    module.concepts, module.relevance = (
        lambda x: x[:, 1:3],
        lambda x: WEIGHTS[1:3].expand(len(x), 2),
    )
    concepts = ConceptRelevance(tmp_path, concepts=["heart", "lungs"])
    loader = DataLoader(TensorDataset(X, Y), 16)
    trainer(callbacks=[concepts]).test(module, loader, verbose=False)
    heart = concepts.result["concepts"]["heart"]
    assert heart["mean_contribution"] == pytest.approx(2 * X[:, 1].mean().item(), abs=1e-6)
    assert concepts.result["bypass"]["auroc"] == 1
    assert concepts.result["bypass"]["auroc_constant_concepts"] == 0.5

    trainer(callbacks=[LatentProjection("linear", tmp_path)]).test(Module(), loader, verbose=False)
    points = pd.read_parquet(tmp_path / "latent.parquet")
    scores = (X @ WEIGHTS)[points["id"].astype(int).tolist()]
    assert abs(np.corrcoef(points["pca_x"], scores)[0, 1]) == pytest.approx(1)
    with pytest.raises(InputError, match=r"concepts\(x\) and relevance"):
        trainer(callbacks=[concepts]).test(Module(), loader, verbose=False)


@pytest.mark.parametrize("public", [False, True])
def test_individuals_reach_wandb_only_if_public(public, tmp_path):
    import wandb

    from wardlight.run.tracking import QUIET

    why = Attributions(["ig"], cases=24, progress=False, public=public)
    with wandb.init(mode="offline", dir=tmp_path, settings=wandb.Settings(**QUIET)) as session:
        runner = trainer(callbacks=[why], logger=WandbLogger(experiment=session))
        runner.test(Module(), DataLoader(TensorDataset(X, Y), 16), verbose=False)
        keys = list(session.summary.keys())
    assert any("importance" in key for key in keys)
    assert any("patients/" in key for key in keys) == public
