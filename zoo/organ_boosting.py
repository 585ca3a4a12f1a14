"""Boosted trees, each of which reads the running summaries of one organ alone.

    log-odds = base + sum over parts k of term_k
    term_k   = part k's trees(this hour) - part k's trees(the same hour of the reference stay)

The parts are the six organs, and one for all other findings and the static features. LightGBM's
interaction constraints keep each tree to one part, so the terms are exact.
"""

from typing import Any

import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema
from datamodules.core.task import Concept
from zoo.boosting import Boosting
from zoo.core.model import Output
from zoo.layers.sofa import check_yes_or_no, organ_places, reference_stay
from zoo.layers.traversal import leaf_sums


class OrganBoosting(Boosting):
    kinds = ("icu",)

    places: Tensor
    """[channel] the part that reads it."""

    def __init__(
        self,
        schema: Schema,
        trees: int = 500,
        learning_rate: float = 0.05,
        leaves: int = 8,
        min_leaf: int = 100,
        features: float = 0.1,
        max_rows: int | None = 100_000,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        check_yes_or_no(schema.task, "organ_boosting")
        super().__init__(schema, encoder=encoder)
        places = torch.tensor(organ_places(schema))[self.encoder.owners]
        self.register_buffer("places", places, persistent=False)

    @property
    def concepts(self) -> tuple[Concept, ...]:
        return self.task.concepts

    @property
    def forecasts(self) -> bool:
        return False

    @property
    def formula(self) -> str:
        return (
            "Each organ's trees read only its own variables, and the organs' contributions, the "
            "other findings and a base add up to the log-odds."
        )

    def options(self) -> dict[str, Any]:
        """Thresholds drawn at random (Geurts et al. 2006) give smoother terms that overfit less."""
        parts = [(self.places == k).nonzero()[:, 0].tolist() for k in self.places.unique()]
        return {"interaction_constraints": parts, "extra_trees": True}

    def forward(self, batch: Batch) -> Output:
        """With each term counted from its reference, and the base after them."""
        own, usual = (
            self._by_part(self.encoder(each))
            for each in (batch, reference_stay(self.encoder, batch))
        )
        logits, base = (self.outcome(each.sum(-1, keepdim=True)) for each in (own, usual))
        terms = [(own - usual) * self.outcome.slope, base[..., 1:].expand(len(batch), -1, -1)]
        return Output(logits, terms=torch.cat(terms, -1))

    def _by_part(self, channels: Tensor) -> Tensor:
        """[..., channel] -> [..., part]. A tree belongs to the part that its root reads."""
        trees = self.trees
        rows, *nodes = (
            x.numpy(force=True)
            for x in (
                channels.flatten(0, -2),
                trees.branches,
                trees.channel,
                trees.threshold,
                trees.value,
            )
        )
        places = self.places[trees.channel[trees.roots]]
        sums = [
            torch.from_numpy(leaf_sums(rows, trees.roots[places == k].numpy(force=True), *nodes))
            for k in range(len(self.task.concepts) + 1)
        ]
        return torch.cat(sums, 1).to(trees.value).unflatten(0, channels.shape[:-1])
