"""The SOFA concept net of Kumar et al., "Self-explaining neural network with concept-based
explanations for ICU mortality prediction".

    p(death) = 1 - exp(-sum over organs k of relevance_k * concept_k)
    loss     = cross-entropy + concept_weight * squared error of the concepts

A concept is an organ's worst SOFA score in the coming window. The outcome's gradient stops at the
concepts, so they remain forecasts. Two things are added to the paper's attention head, which reads
the whole hidden state and so can blame any organ, or bypass the concepts:

    log relevance_k = own_k(organ k's variables) + shared(hidden state)

so that only an organ's own variables set its share, and a penalty applies when relevance alone
predicts the outcome nearly as well as the whole model.
"""

from typing import Any

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from datamodules.core.task import Concept
from zoo.core.model import Model, Output
from zoo.encoders.hourly import HourlyEncoder
from zoo.layers.recurrent import Recurrent
from zoo.layers.sofa import concept_losses, within_range
from zoo.outcomes.base import HeldOut
from zoo.outcomes.classes import least_log_loss

ORGAN_UNITS = 16
RELEVANCE_SHARE = 0.85
"""Of the model's correlation with the outcome that relevance may have alone, unpenalised."""


class OrganLayers(nn.Module):
    """[..., channel] -> [..., organ, (concept, relevance)], each organ from its own channels."""

    mask: Tensor

    def __init__(self, reads: Tensor) -> None:
        super().__init__()
        organs, channels = reads.shape
        self.register_buffer("mask", reads.repeat_interleave(ORGAN_UNITS, 0).float(), False)
        self.hidden = nn.Linear(channels, organs * ORGAN_UNITS)
        self.hidden.weight.data *= (channels / self.mask.sum(1, keepdim=True).clamp(min=1)).sqrt()
        self.output = nn.Parameter(0.05 * torch.randn(organs, ORGAN_UNITS, 2))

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
    """Calibration multiplies every relevance alike, so the contributions still give the risk."""

    def __init__(
        self,
        schema: Schema,
        hidden_size: int = 64,
        projection_size: int = 48,
        dropout: float = 0.2,
        concept_weight: float = 1.0,
        bypass_penalty: float = 0.2,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder)
        concepts = schema.task.concepts
        if not any(concept.assessable for concept in concepts):
            raise InputError(
                "The data has no variable of any SOFA score. Name the variables as in the "
                "catalogue (docs/icu.md), or use model=lstm."
            )
        self.recurrent = Recurrent(self.encoder.width, projection_size, hidden_size)
        self.dropout = nn.Dropout(dropout)
        organ_of = [schema.features[owner].organ for owner in self.encoder.owners.tolist()]
        reads = torch.tensor([[organ == c.name for organ in organ_of] for c in concepts])
        self.organs = OrganLayers(reads)
        self.forecast = nn.Linear(hidden_size, len(concepts))
        self.forecast.bias.data += 0.5
        # Forecasts start from the latest SOFA points, which are the encoder's first channels.
        self.persistence = nn.Parameter(reads[:, : len(self.encoder.graded)].float())
        self.shared = nn.Linear(hidden_size, 1, bias=False)
        self.log_relevance = nn.Parameter(torch.full((len(concepts),), -3.5))
        self.register_buffer("maximum", torch.tensor([c.maximum for c in concepts]), False)
        self.register_buffer("assessable", torch.tensor([c.assessable for c in concepts]), False)
        self.register_buffer("log_scale", torch.zeros(()))

    @property
    def concepts(self) -> tuple[Concept, ...]:
        return self.task.concepts

    def project(self, channels: Tensor) -> Tensor:
        return self.recurrent.projection(channels)

    def forward_features(self, projected: Tensor, lengths: Tensor) -> Tensor:
        return self.recurrent(projected, lengths)

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        own, points = self.organs(channels), channels[..., : self.persistence.shape[1]]
        level = self.forecast(states) + nn.functional.linear(points, self.persistence) + own[..., 0]
        concepts = within_range(level, self.maximum)
        attention = self.log_relevance + own[..., 1] + self.shared(self.dropout(states))
        relevance = (attention.float().clamp(max=20) + self.log_scale).exp() * self.assessable
        return Output(hazard_logits((relevance * concepts).sum(-1)), concepts, relevance)

    def losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        assert output.concepts is not None and output.relevance is not None
        logits = hazard_logits((output.relevance * output.concepts.detach()).sum(-1))
        terms = {"outcome": self.outcome_loss(logits, batch)}
        mean_squared, each = concept_losses(output.concepts, batch, self.task)
        terms |= each
        loss = terms["outcome"] + self.hparams["concept_weight"] * mean_squared
        if self.training:
            terms["bypass"] = self._bypass(
                output.relevance, output.concepts.detach(), logits, batch
            )
            loss = loss + self.hparams["bypass_penalty"] * terms["bypass"]
        return {"loss": loss, **terms}

    def _bypass(self, relevance: Tensor, concepts: Tensor, logits: Tensor, batch: Batch) -> Tensor:
        assert batch.labels is not None
        weights = self.task.weights(batch.labels, batch.lengths)
        weights = weights / weights.sum()
        constant = (concepts * weights[..., None]).sum((0, 1))
        alone = hazard_logits((relevance * constant).sum(-1))[..., 1]
        series = torch.stack([batch.labels.float(), alone, logits[..., 1].detach()])
        centred = series - (series * weights).sum((1, 2), keepdim=True)
        spread = ((centred.square() * weights).sum((1, 2)) + 1e-8).sqrt()
        correlation = (centred * centred[0] * weights).sum((1, 2)) / (spread * spread[0])
        return (correlation[1] - RELEVANCE_SHARE * correlation[2]).clamp(min=0)

    def calibrate(self, held: HeldOut) -> Tensor:
        hazard = nn.functional.softplus(held.logits[:, 1].double())
        fitted = least_log_loss(lambda scale: hazard_logits(hazard * scale.exp()), held.labels, 1)
        self.log_scale += fitted[0].item()
        return hazard_logits(hazard * fitted[0].exp()).float()


def hazard_logits(hazard: Tensor) -> Tensor:
    """[..., 2] logits whose softmax is (exp(-hazard), 1 - exp(-hazard))."""
    log_odds = hazard + torch.log(-torch.expm1(-hazard.clamp(min=1e-12)))
    return nn.functional.pad(log_odds[..., None], (1, 0))
