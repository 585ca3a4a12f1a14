"""The Transformer, GRU-D and RETAIN against their papers' formulas, written out as plain loops."""

from dataclasses import replace
from itertools import pairwise

import pytest
import torch

from datamodules.core.errors import InputError
from explain.cases import explain_cases
from explain.methods.base import make_method, methods_for
from explain.question import Question
from explain.selection import choose
from tests.helpers import attribute
from zoo.core.predictions import prediction_table
from zoo.saving import build

both_kinds = pytest.mark.parametrize("kind", ["icu", "event_log"])


def made(name, data, task=None, **settings):
    """(a model with random weights and calibration, four cases of different lengths)"""
    torch.manual_seed(0)
    schema = replace(data.schema, task=replace(data.schema.task, **task or {}))
    model = build(name, schema, **settings).eval().requires_grad_(False)
    model.outcome.slope.mul_(1.7)
    model.outcome.offset.add_(0.3)
    return model, data.collators["test"][data.cases["test"][:4]]


def retain_by_hand(model, channels):
    """The last step's (score, alpha of each step, term of each step and channel, bias)."""
    x, back = channels - model.reference, [*range(len(channels))][::-1]
    edges = range(len(x) + 1) if model.encoder.of_events else [0, 1, 3, 7, None]
    visits = [back[a:b] for a, b in pairwise(edges) if back[a:b]]
    v = torch.stack([model.embedding(x[steps].mean(0)) for steps in visits])
    alpha = model.alpha(model.alpha_rnn(v)[0]).softmax(0)
    beta = model.beta(model.beta_rnn(v)[0]).tanh()
    shares, terms = torch.zeros(len(x)), torch.zeros_like(x)
    for steps, a, b in zip(visits, alpha, beta, strict=True):
        shares[steps] = a / len(steps)
        terms[steps] = (
            a / len(steps) * ((model.output.weight * b) @ model.embedding.weight) * x[steps]
        )
    score = model.outcome(model.output((alpha * beta * v).sum(0)))[1]
    return score, shares, terms * model.outcome.slope, model.outcome(model.output.bias)[1]


@both_kinds
def test_retain_reads_backwards_from_each_predicted_step(kind, modules):
    model, batch = made("retain", modules[kind], visits=4)
    channels, logits = model.encoder(batch), model(batch).logits[..., 1]
    attention = model.attention(channels, batch.lengths)
    for case, length in enumerate(batch.lengths.tolist()):
        for end in {1, 2, 5, length} if kind == "icu" else [length]:
            score = retain_by_hand(model, channels[case, :end])[0]
            torch.testing.assert_close(logits[case, (end - 1) * (kind == "icu")], score)
        shares = retain_by_hand(model, channels[case, :length])[1]
        torch.testing.assert_close(attention[case, :length], shares)


@both_kinds
def test_retains_contributions_are_the_papers_terms(kind, modules):
    model, batch = made("retain", modules[kind], visits=4)
    parts, found = attribute("contributions", model, batch)
    features, static = sum(part.features for part in found), len(model.schema.static)
    for case, length in enumerate(batch.lengths.tolist()):
        _, _, terms, bias = retain_by_hand(model, parts[0].present[case, :length])
        by_feature = parts[0].by_feature(terms.sum(0)[None])[0]
        torch.testing.assert_close(features[case, -static:], by_feature[-static:])
        if kind == "event_log":
            own = model.encoder.owners < len(model.schema.series)
            torch.testing.assert_close(found[0].steps[case, :length], terms[:, own].sum(1))
            torch.testing.assert_close(found[0].start[case], bias)


@both_kinds
@pytest.mark.parametrize(
    "task", [{}, {"classes": ("a", "b", "c")}, {"target_type": "survival"}], ids=str
)
def test_retains_contributions_add_up_to_its_logit(kind, task, modules):
    model, batch = made("retain", modules[kind], task)
    logits = model(batch).logits
    logits = logits[torch.arange(4), (batch.lengths - 1) * (kind == "icu")]
    for question in [Question(), Question(since=2) if kind == "icu" else Question(by_event=True)]:
        parts, found = attribute("contributions", model, batch, question)
        total = found[-1].start + sum(part.features.sum(1) for part in found)
        torch.testing.assert_close(total, logits[torch.arange(4), parts[0].forward.target])
        if kind == "icu":
            cells = found[0].cells.sum(1)
            torch.testing.assert_close(cells, found[0].features[:, : cells.shape[1]])


def test_gru_d_follows_the_papers_recurrence(data):
    model, batch = made("gru_d", data, hidden_size=8)
    cell = torch.nn.GRUCell(model.from_input.in_features, 8).requires_grad_(False)
    # PyTorch's update gate keeps the old state, and the paper's admits the new one.
    flip = torch.tensor([1, -1, 1]).repeat_interleave(8)
    cell.weight_ih.copy_(model.from_input.weight * flip[:, None])
    cell.weight_hh.copy_(model.from_state.weight * flip[:, None])
    cell.bias_ih.copy_(model.from_input.bias * flip)
    cell.bias_hh.zero_()
    model.input_decay.bias.normal_(0, 0.1)
    channels = model.encoder(batch)
    states, scores = model.forward_features(channels, batch.lengths), model.encoder.scores
    state, last, delta = torch.zeros(4, 8), *torch.zeros(2, 4, len(data.schema.series))
    for hour, values in enumerate(batch.series.unbind(1)):
        m, decay = ~values.isnan(), model.input_decay
        last = torch.where(m, scores(values), last)
        gamma = torch.exp(-(decay.weight * delta + decay.bias).relu())
        x = channels[:, hour, : cell.input_size].clone()
        x[:, model.latest], x[:, model.measured] = torch.where(m, last, gamma * last), m.float()
        decay = model.state_decay
        state = cell(x, state * torch.exp(-(delta @ decay.weight.T + decay.bias).relu()))
        torch.testing.assert_close(states[:, hour], state)
        delta = 1 / 24 + delta * ~m


def test_the_transformers_bands_equal_attention_over_the_whole_record(data):
    model, batch = made("transformer", data, window=5, hidden_size=8)
    channels, step = model.encoder(batch), torch.arange(batch.series.shape[1])
    back = step[:, None] - step
    mask = -torch.tensor([1 / 16, 1 / 256])[:, None, None] * back
    mask = mask.masked_fill((back < 0) | (back >= 5), -torch.inf).repeat(4, 1, 1)
    states = model.project(channels) + model.beginning / (1 + step[:, None])
    rollout = eye = torch.eye(len(step))
    for block in model.blocks:
        peer = torch.nn.MultiheadAttention(8, 2, batch_first=True)
        peer.in_proj_weight, peer.in_proj_bias = block.query_key_value.parameters()
        peer.out_proj = block.mix
        read, weights = peer(*[block.norm(states)] * 3, attn_mask=mask)
        states, rollout = states + read, (weights + eye) / 2 @ rollout
        states = states + block.dense(block.norm(states))
    found = model.forward_features(model.project(channels), batch.lengths)
    torch.testing.assert_close(found, model.norm(states))
    last = rollout[torch.arange(4), batch.lengths - 1]
    torch.testing.assert_close(model.attention(channels, batch.lengths), last)


@pytest.mark.parametrize("name", ["transformer", "gru_d", "retain"])
def test_leaving_hours_out_equals_editing_the_record(name, data):
    model, batch = made(name, data)
    (players, _), _ = attribute("lrp", model, batch)
    keep = torch.arange(batch.series.shape[1]) % 3 > 0
    edited = replace(batch, series=batch.series.where(keep[:, None], players.baselines.series))
    expected = model(edited).probabilities[0, batch.lengths[0] - 1, 1]
    torch.testing.assert_close(players.keeping_steps(0, keep[None])[0], expected)


@both_kinds
@pytest.mark.parametrize("name", ["transformer", "retain"])
def test_attention_is_no_default_and_comes_with_its_check(name, kind, modules):
    data = modules[kind]
    model, batch = made(name, data)
    assert "attention" not in [method.name for method in methods_for(model, ["ig"], {})]
    shares = attribute("attention", model, batch)[1][0].features.sum(1)
    torch.testing.assert_close(shares.abs(), torch.ones(4))
    collator, question = data.collators["test"], Question(hour=5 if kind == "icu" else None)
    table = prediction_table(model, model(batch), batch)
    chosen = choose(table, collator.cohort, model.task, question, 4, 0)
    methods = [make_method("attention")]
    (result,) = explain_cases(model, collator.__getitem__, chosen, methods, question)
    assert "comprehensiveness" in result.summary()["attention"][model.task.steps]
    assert result.sentences()[0].endswith("[too few cases to check]")
    assert "% of the attention" in result.sentences()[0]


def test_gru_d_reads_a_log_with_no_times(modules):
    data = modules["event_log"]
    model = build("gru_d", replace(data.schema, series=data.schema.series[:-1]))
    batch = data.collators["test"][data.cases["test"][:4]]
    assert model(replace(batch, series=batch.series[..., :-1])).logits.isfinite().all()


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("transformer", {"heads": 5}, "multiple of model.heads"),
        ("transformer", {"window": 0}, "model.window"),
        ("retain", {"visits": 0}, "model.visits"),
        ("gru_d", {"encoder": {"summaries": ["mean"]}}, "needs 'latest'"),
    ],
)
def test_impossible_settings_are_named(name, settings, words, data):
    with pytest.raises(InputError, match=words):
        build(name, data.schema, **settings)
