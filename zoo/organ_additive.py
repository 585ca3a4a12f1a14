"""One small recurrent branch for each organ, and one for everything else.

    log-odds = base(static) + sum over branches k of term_k
    term_k   = f_k(branch k's variables, static) - f_k(their reference, static)

A branch reads no other's variables, so no organ can be blamed for another's signal. It also
forecasts its organ's SOFA score. Each f_k is the mean of several heads that are trained apart,
which steadies both the risk and its division among the organs.

No real stay is as flat as the reference, so nothing in the data fixes f_k there. A penalty does: a
term's mean over patients without the event may not stray from zero. With `teacher`, that share of
the outcome's loss is for matching boosted trees, whose risks are less noisy than the labels.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema
from datamodules.core.task import Concept, HourlyTask
from zoo.core.model import Model, Output
from zoo.core.teacher import Teacher
from zoo.encoders.hourly import HourlyEncoder
from zoo.layers.gases import GasPoints
from zoo.layers.recurrent import Recurrent
from zoo.layers.sofa import (
    check_yes_or_no,
    concept_losses,
    log_losses,
    organ_places,
    reference_stay,
    with_reference,
    within_range,
)

FREE_OFFSET, OFFSET_WEIGHT = 0.2, 0.01
TRAINED_EVERY = 4
"""Hours. Neighbouring ones are much alike, so a step trains the heads on a sample of them."""


@dataclass(kw_only=True)
class Sampled(Output):
    hours: Tensor
    """[case, step] the hour that each step of this output is."""


class Branch(nn.Module):
    own: Tensor
    """The channels that it reads."""

    def __init__(
        self, own: Tensor, graded: int, static: int, hidden: int, members: int, dropout: float
    ) -> None:
        super().__init__()
        self.register_buffer("own", own, persistent=False)
        self.recurrent = Recurrent(len(own), hidden, hidden)
        self.dropout = nn.Dropout(dropout)
        self.hidden = nn.Linear(hidden + len(own) + static, members * hidden)
        self.term = nn.Parameter(0.02 * torch.randn(members, hidden))
        self.forecast = nn.Linear(hidden + members * hidden, 1)
        # Forecasts start from the latest SOFA points, which are the encoder's first channels.
        self.persistence = nn.Parameter((own < graded).float())

    def head(self, states: Tensor, channels: Tensor, static: Tensor) -> tuple[Tensor, Tensor]:
        """[..., member] terms and [...] the forecast before its clamp."""
        own = channels.index_select(-1, self.own)
        inputs = torch.cat([states, own, static], -1)
        if self.training:
            # One mask for all of a stay's hours, since drawing it is the costliest step.
            inputs = inputs * self.dropout(torch.ones_like(inputs[:, :1]))
        hidden = self.hidden(inputs).relu()
        terms = (hidden.unflatten(-1, self.term.shape) * self.term).sum(-1)
        level = self.forecast(torch.cat([states, hidden], -1))[..., 0]
        return terms, level + nn.functional.linear(own, self.persistence) + 0.5


class OrganAdditive(Model):
    kinds = ("icu",)
    latent_layer = "join"
    head_pattern = r"\.term$|^(base|outcome)"

    encoder: HourlyEncoder
    task: HourlyTask
    maximum: Tensor
    is_static: Tensor

    def __init__(
        self,
        schema: Schema,
        hidden_size: int = 16,
        members: int = 3,
        dropout: float = 0.2,
        sparsity: float = 0.0,
        concept_weight: float = 0.3,
        teacher: float = 0.0,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        check_yes_or_no(schema.task, "organ_additive")
        super().__init__(schema, encoder)
        concepts, owners = schema.task.concepts, self.encoder.owners
        self.register_buffer("is_static", (owners >= len(schema.series)).nonzero()[:, 0], False)
        self.register_buffer("maximum", torch.tensor([c.maximum for c in concepts]), False)
        self.branch_of = organ_places(schema)[: len(schema.series)]
        sizes = len(self.encoder.graded), len(self.is_static), hidden_size, members, dropout
        self.places = sorted(set(self.branch_of))
        self.branches = nn.ModuleList(
            Branch(torch.isin(owners, torch.tensor(self.variables(k))).nonzero()[:, 0], *sizes)
            for k in self.places
        )
        self.join = nn.Identity()
        self.base = nn.Parameter(torch.full((members,), -2.5))
        self.gases, self.teacher = GasPoints(self.encoder), Teacher(teacher)

    def variables(self, place: int) -> list[int]:
        return [i for i, own in enumerate(self.branch_of) if own == place]

    def _each(self) -> list[Branch]:
        return [branch for branch in self.branches if isinstance(branch, Branch)]

    def arrays(self) -> dict[str, tuple[Tensor, list[str] | None]]:
        found = {k: v for k, v in super().arrays().items() if not k.startswith("branches.")}
        state = list(map(str, range(self.hparams["hidden_size"])))
        static = [self.encoder.names[i] for i in self.is_static]
        for place, branch in zip(self.places, self._each(), strict=True):
            own = [self.encoder.names[i] for i in branch.own]
            reads = {
                "recurrent.projection.weight": own,
                "persistence": own,
                "hidden.weight": state + own + static,
            }
            found |= {f"{place}.{k}": (v, reads.get(k)) for k, v in branch.state_dict().items()}
        return found

    @property
    def concepts(self) -> tuple[Concept, ...]:
        return self.task.concepts

    @property
    def formula(self) -> str:
        return (
            "Each organ's branch reads only its own variables, and the organs' contributions, the "
            "other findings and a base add up to the log-odds."
        )

    def project(self, channels: Tensor) -> Tensor:
        each = [b.recurrent.projection(channels.index_select(-1, b.own)) for b in self._each()]
        return torch.cat([*each, channels.index_select(-1, self.gases.reads)], dim=2)

    def forward_features(self, projected: Tensor, lengths: Tensor) -> Tensor:
        sizes = [self.hparams["hidden_size"]] * len(self.branches)
        *inputs, gases = projected.split([*sizes, len(self.gases.reads)], 2)
        parts = zip(self._each(), inputs, strict=True)
        states = self.join(torch.cat([branch.recurrent(own, lengths) for branch, own in parts], 2))
        return torch.cat([states, self.gases(gases)], 2)

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        states, lungs = states.tensor_split([-len(self.maximum)], -1)
        static, parts = channels[..., self.is_static], states.chunk(len(self.branches), -1)
        found = [b.head(own, channels, static) for b, own in zip(self._each(), parts, strict=True)]
        terms, levels = (torch.stack(each, -1).float() for each in zip(*found, strict=True))
        spread = levels.new_zeros((2, *levels.shape[:-1], len(self.maximum) + 1))
        spread[..., self.places] = torch.stack([terms.mean(-2) * self.outcome.slope, levels])
        members = self.outcome((terms.sum(-1) + self.base).movedim(-1, 0)[..., None])
        logits = members.mean(0)
        return Output(
            logits,
            within_range(spread[1, ..., :-1] + lungs, self.maximum),
            terms=spread[0],
            members=members,
        )

    def forward(self, batch: Batch) -> Output:
        """Outside training, with each term counted from its reference, and the base after them."""
        if self.training:
            return self._sampled(*self._states(with_reference(self.encoder, batch)), batch)
        states, channels = self._states(batch)
        usual = self._states(reference_stay(self.encoder, batch))
        hours = torch.arange(states.shape[1], device=self.device).expand(len(batch), -1)
        output = self.forward_head(states, channels)
        reference = self.forward_head(*self._reference(*usual, channels, hours))
        assert output.terms is not None and reference.terms is not None
        terms = [output.terms - reference.terms, reference.logits[..., 1:]]
        return replace(output, terms=torch.cat(terms, -1))

    def _states(self, batch: Batch) -> tuple[Tensor, Tensor]:
        channels = self.encoder(batch)
        return self.forward_features(self.project(channels), batch.lengths), channels

    def _reference(
        self, states: Tensor, channels: Tensor, cases: Tensor, hours: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The head's inputs for the last stay, the reference, with the static features of `cases`.

        A branch's states never see those, so one reference stay serves all cases.
        """
        usual = channels[-1, hours]
        usual[..., self.is_static] = cases[:, :1, self.is_static]
        return states[-1, hours], usual

    def _sampled(self, states: Tensor, channels: Tensor, batch: Batch) -> Sampled:
        assert batch.labels is not None
        length, cases = states.shape[1], torch.arange(len(batch), device=self.device)[:, None]
        count = -(-length // TRAINED_EVERY)
        lots = torch.arange(count, device=self.device) + torch.rand_like(cases, dtype=torch.float)
        hours, some = (lots * length / count).long().clamp(max=length - 1), self._some_hours(batch)
        # One pass of the heads: the sampled hours, then some more, then the reference at those.
        at = cases, torch.cat([hours, some], 1)
        reference = self._reference(states, channels, channels[:-1], some)
        sides = zip((states, channels), reference, strict=True)
        found = self.forward_head(*(torch.cat([own[at], usual], 1) for own, usual in sides))
        assert found.terms is not None and found.concepts is not None and found.members is not None
        own, usual = found.terms[:, count:].chunk(2, 1)
        well = (batch.labels[cases, some] == 0)[..., None]
        offsets = ((own - usual) * well).sum(0) / well.sum(0).clamp(min=1)
        return Sampled(
            found.logits[:, :count],
            found.concepts[:, :count],
            members=found.members[:, :, :count],
            penalties={"offset": (offsets.abs() - FREE_OFFSET).relu().sum(1).mean()},
            hours=hours,
        )

    def _some_hours(self, batch: Batch) -> Tensor:
        """[case, 3] an early, a middle and a late one, by the weight that the loss gives them."""
        lots = torch.rand((len(batch), 3), device=self.device)
        shares = (torch.arange(3, device=self.device) + lots) / 3
        shares = shares ** (1 / 3 if self.task.headline == "last" else 1)
        return (shares * batch.lengths[:, None]).long().minimum(batch.lengths[:, None] - 1)

    def on_fit_start(self, batches: Iterable[Batch], seed: int) -> None:
        self.teacher.fit(self.schema, batches, seed, self.device)

    def players(self, place: int) -> Tensor:
        """[feature] those that a branch reads."""
        read = [own == place for own in self.branch_of] + [True] * len(self.schema.static)
        return torch.tensor(read, device=self.device)

    def branch_log_odds(self, place: int, absent: Tensor, present: Tensor, keep: Tensor) -> Tensor:
        """[n] one branch's part of the last hour's log-odds, up to a constant.

        The features in `keep` [n, feature] come from `present` [hour, channel], and the others
        from `absent`. Rows that differ only in static features share one pass of the LSTM.
        """
        branch, owners = self._each()[self.places.index(place)], self.encoder.owners
        own = owners[branch.own]
        _, first, which = np.unique(
            np.packbits(keep[:, own.unique()].cpu().numpy(), 1), True, True, axis=0
        )
        change = (present - absent)[:, branch.own]
        by_channel = change.T[..., None] * branch.recurrent.projection.weight.T[:, None]
        by_feature = by_channel.new_zeros((keep.shape[1], *by_channel.shape[1:])).index_add_(
            0, own, by_channel
        )
        projected = (keep[first].float() @ by_feature.flatten(1)).unflatten(1, by_feature.shape[1:])
        projected += branch.recurrent.projection(absent[:, branch.own])
        states = branch.recurrent(projected, keep.new_empty(0))[which, -1]
        last = torch.where(keep[:, owners], present[-1], absent[-1])
        return branch.head(states, last, last[:, self.is_static])[0].mean(-1) * self.outcome.slope

    def losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        assert output.concepts is not None and output.members is not None
        assert batch.labels is not None
        if isinstance(output, Sampled):
            at = torch.arange(len(batch), device=self.device)[:, None], output.hours
            weights = self.task.weights(batch.labels, batch.lengths)[at]
            each = log_losses(output.members[..., 1], self.teacher.targets(batch)[at]).mean(0)
            outcome = (each * weights).sum() / weights.sum().clamp(min=1e-12)
            # Few of a branch's many summaries matter, and an L1 penalty finds them as trees would.
            size = torch.stack([branch.hidden.weight.abs().sum() for branch in self._each()]).sum()
            loss = outcome + self.hparams["sparsity"] * size
            loss = loss + OFFSET_WEIGHT * output.penalties["offset"]
            assert batch.concepts is not None and batch.concepts_exact is not None
            known = batch.concepts[at], batch.concepts_exact[at]
            batch = replace(batch, concepts=known[0], concepts_exact=known[1])
        else:
            loss = outcome = self.outcome_loss(output.logits, batch)
        mean_squared, terms = concept_losses(output.concepts, batch, self.task)
        loss = loss + self.hparams["concept_weight"] * mean_squared
        return {"loss": loss, "outcome": outcome, **terms, **output.penalties}
