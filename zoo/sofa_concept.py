"""The SOFA concept net of Kumar et al., "Self-explaining neural network with concept-based
explanations for ICU mortality prediction".

    log-odds    = base + other findings + sum over organs k of relevance_k * concept_k
    relevance_k = CEILING * sigmoid(own_k(organ k's variables))
    loss        = cross-entropy + concept_weight * squared error of the concepts

A concept is an organ's worst SOFA score in the coming window. The outcome's gradient stops at the
concepts, so they remain forecasts. The paper's attention reads the whole hidden state, and so can
blame any organ. Here only an organ's own variables set its relevance. A penalty keeps the reference
stay's contributions near zero, so a contribution is what setting the organ right would take away.

The other findings are the variables of no organ, the static features, and a joint term that the
LSTM makes of all variables together. That term is penalised, and learns only what the rest leave.

Stored models of `version` 1 have no other findings, and one unbounded factor from the LSTM on all
relevances: risk = 1 - exp(-sum of relevance_k * concept_k).
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from datamodules.core.task import Concept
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
from zoo.outcomes.base import HeldOut
from zoo.outcomes.classes import least_log_loss

ORGAN_UNITS = 16
CEILING = 4.0
"""Of relevance, in log-odds for each SOFA point."""
RELEVANCE_SHARE = 0.85
"""Of the model's correlation with the outcome that relevance may have alone, unpenalised."""
JOINT_PENALTY, REFERENCE_PENALTY = 0.05, 0.1


class OrganLayers(nn.Module):
    """[..., channel] -> [..., part, (concept, relevance)], each part from its own channels."""

    mask: Tensor

    def __init__(self, reads: Tensor) -> None:
        super().__init__()
        parts, channels = reads.shape
        self.register_buffer("mask", reads.repeat_interleave(ORGAN_UNITS, 0).float(), False)
        self.hidden = nn.Linear(channels, parts * ORGAN_UNITS)
        self.hidden.weight.data *= (channels / self.mask.sum(1, keepdim=True).clamp(min=1)).sqrt()
        self.output = nn.Parameter(0.05 * torch.randn(parts, ORGAN_UNITS, 2))

    def forward(self, channels: Tensor) -> Tensor:
        hidden = nn.functional.linear(channels, self.hidden.weight * self.mask, self.hidden.bias)
        output = nn.functional.linear(nn.functional.silu(hidden), torch.block_diag(*self.output).T)
        return output.unflatten(-1, (-1, 2))


class SofaConcept(Model):
    kinds = ("icu",)
    latent_layer = "recurrent"
    head_pattern = r"^(organs\.output|shared|log_|outcome)"

    encoder: HourlyEncoder
    maximum: Tensor
    assessable: Tensor
    log_scale: Tensor
    """Calibration in version 1, which multiplies every relevance alike."""

    def __init__(
        self,
        schema: Schema,
        hidden_size: int = 64,
        projection_size: int = 48,
        dropout: float = 0.2,
        concept_weight: float = 1.0,
        bypass_penalty: float = 0.0,
        teacher: float = 0.0,
        version: int = 2,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        check_yes_or_no(schema.task, "sofa_concept")
        super().__init__(schema, encoder)
        concepts, self.is_hazard = schema.task.concepts, version == 1
        if not any(concept.assessable for concept in concepts):
            raise InputError(
                "The data has no variable of any SOFA score. Name the variables as in the "
                "catalogue (docs/icu.md), or use model=lstm."
            )
        self.recurrent = Recurrent(self.encoder.width, projection_size, hidden_size)
        self.dropout = nn.Dropout(dropout)
        self.gases, self.teacher = GasPoints(self.encoder), Teacher(teacher)
        organ_of = [schema.features[owner].organ for owner in self.encoder.owners.tolist()]
        reads = torch.tensor([[organ == c.name for organ in organ_of] for c in concepts])
        # Forecasts start from the latest SOFA points, which are the encoder's first channels.
        persistence = reads[:, : len(self.encoder.graded)].float()
        other = torch.tensor(organ_places(schema))[self.encoder.owners] == len(concepts)
        self.organs = OrganLayers(reads if self.is_hazard else torch.cat([reads, other[None]]))
        self.forecast = nn.Linear(hidden_size, len(concepts))
        self.forecast.bias.data += 0.5
        self.persistence = nn.Parameter(persistence)
        self.shared = nn.Linear(hidden_size, 1, bias=False)
        self.log_relevance = nn.Parameter(torch.full((len(concepts),), -2.5))
        if self.is_hazard:
            self.register_buffer("log_scale", torch.zeros(()))
        else:
            self.log_odds = nn.Parameter(torch.tensor(-3.5))
        self.register_buffer("maximum", torch.tensor([c.maximum for c in concepts]), False)
        self.register_buffer("assessable", torch.tensor([c.assessable for c in concepts]), False)

    @property
    def concepts(self) -> tuple[Concept, ...]:
        return self.task.concepts

    @property
    def formula(self) -> str:
        each = "Each organ contributes its relevance times its forecast SOFA score, and "
        if self.is_hazard:
            return each + "the contributions add up to a hazard H, so that the risk is 1 − exp(−H)."
        return each + "these contributions, the other findings and a base add up to the log-odds."

    def project(self, channels: Tensor) -> Tensor:
        gases = channels.index_select(-1, self.gases.reads)
        return torch.cat([self.recurrent.projection(channels), gases], -1)

    def forward_features(self, projected: Tensor, lengths: Tensor) -> Tensor:
        inputs, gases = projected.tensor_split([self.hparams["projection_size"]], -1)
        return torch.cat([self.recurrent(inputs, lengths), self.gases(gases)], -1)

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        states, lungs = states.tensor_split([-len(self.maximum)], -1)
        own, other = self.organs(channels).float().tensor_split([len(self.maximum)], -2)
        points = nn.functional.linear(channels[..., : self.persistence.shape[1]], self.persistence)
        level = self.forecast(states) + points + own[..., 0] + lungs
        concepts = within_range(level, self.maximum)
        weighed = concepts.detach() if self.training else concepts
        attention, joint = self.log_relevance + own[..., 1], self.shared(self.dropout(states))
        if self.is_hazard:
            relevance = ((attention + joint).clamp(max=20) + self.log_scale).exp() * self.assessable
            terms = relevance * weighed
            return Output(hazard_logits(terms.sum(-1)), concepts, relevance, terms)
        slope = self.outcome.slope
        relevance = CEILING * attention.sigmoid() * self.assessable
        terms = torch.cat([relevance * weighed, other[..., 1] + joint], -1)
        logits = self.outcome(terms.sum(-1, keepdim=True) + self.log_odds)
        output = Output(logits, concepts, relevance * slope, terms * slope)
        output.penalties["joint"] = joint[..., 0].float() * slope
        return output

    def forward(self, batch: Batch) -> Output:
        """Outside training, other findings count from the reference, and the base follows them."""
        if self.is_hazard:
            return super().forward(batch)
        if self.training:
            both = super().forward(with_reference(self.encoder, batch))
            assert both.terms is not None
            assert both.relevance is not None and both.concepts is not None
            penalties = {"joint": both.penalties["joint"][:-1], "reference": both.terms[-1, :, :-1]}
            own = both.logits[:-1], both.concepts[:-1], both.relevance[:-1], both.terms[:-1]
            return Output(*own, penalties=penalties)
        output, usual = super().forward(batch), super().forward(reference_stay(self.encoder, batch))
        assert output.terms is not None and usual.terms is not None
        (organs, other), usual_other = output.terms.tensor_split([-1], -1), usual.terms[..., -1:]
        base = (self.outcome(self.log_odds)[1] + usual_other).expand_as(other)
        return replace(output, terms=torch.cat([organs, other - usual_other, base], -1))

    def risk_with(self, output: Output, change: Tensor) -> Tensor:
        """[case, hour] the risk, if the sum of the contributions were greater by `change`."""
        assert output.terms is not None
        total = output.terms.sum(-1) + change
        return -torch.expm1(-total) if self.is_hazard else total.sigmoid()

    def on_fit_start(self, batches: Iterable[Batch], seed: int) -> None:
        self.teacher.fit(self.schema, batches, seed, self.device)

    def losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        assert output.concepts is not None and output.relevance is not None
        assert batch.labels is not None
        mean_squared, each = concept_losses(output.concepts, batch, self.task)
        terms = {"outcome": self.outcome_loss(output.logits, batch), **each}
        loss = self.hparams["concept_weight"] * mean_squared
        if not self.training:
            return {"loss": loss + terms["outcome"], **terms}
        weights = self.task.weights(batch.labels, batch.lengths)
        weights = weights / weights.sum().clamp(min=1e-12)
        if penalty := self.hparams["bypass_penalty"]:
            forecasts = output.concepts.detach()
            terms["bypass"] = _bypass(output.relevance, forecasts, batch.labels, weights)
            loss = loss + penalty * terms["bypass"]
        return {"loss": loss + (weights * self._training_losses(output, batch)).sum(), **terms}

    def _training_losses(self, output: Output, batch: Batch) -> Tensor:
        """[case, hour] The parts must predict without the joint term, which then mends them."""
        assert batch.labels is not None
        log_odds, targets = output.logits[..., 1], self.teacher.targets(batch)
        if self.is_hazard:
            return log_losses(log_odds, targets)
        joint, reference = output.penalties["joint"], output.penalties["reference"]
        parts = log_odds - joint
        return (
            log_losses(parts, targets)
            + log_losses(parts.detach() + joint, batch.labels.clamp(min=0).float())
            + JOINT_PENALTY * joint.square()
            + REFERENCE_PENALTY * reference.square().sum(-1)
        )

    def calibrate(self, held: HeldOut) -> Tensor:
        if not self.is_hazard:
            return super().calibrate(held)
        hazard = nn.functional.softplus(held.logits[:, 1].double())
        fitted = least_log_loss(lambda scale: hazard_logits(hazard * scale.exp()), held.labels, 1)
        self.log_scale += fitted[0].item()
        return hazard_logits(hazard * fitted[0].exp()).float()


def _bypass(relevance: Tensor, concepts: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """How far relevance with constant forecasts exceeds its share of the organs' correlation."""
    constant = (concepts * weights[..., None]).sum((0, 1))
    alone, whole = (relevance * constant).sum(-1), (relevance.detach() * concepts).sum(-1)
    series = torch.stack([labels.float(), alone, whole])
    centred = series - (series * weights).sum((1, 2), keepdim=True)
    spread = ((centred.square() * weights).sum((1, 2)) + 1e-8).sqrt()
    correlation = (centred * centred[0] * weights).sum((1, 2)) / (spread * spread[0])
    return (correlation[1] - RELEVANCE_SHARE * correlation[2]).clamp(min=0)


def hazard_logits(hazard: Tensor) -> Tensor:
    """[..., 2] logits whose softmax is (exp(-hazard), 1 - exp(-hazard))."""
    log_odds = hazard + torch.log(-torch.expm1(-hazard.clamp(min=1e-12)))
    return nn.functional.pad(log_odds[..., None], (1, 0))
