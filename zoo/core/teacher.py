"""Boosted trees that a network learns from (Hinton et al. 2015).

One label for each stay is little to learn from, and the trees' risks are less noisy than labels.
They are fitted on the network's own training stays, and are no part of the saved model.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema
from zoo.encoders.hourly import FOR_BOOSTED_TREES
from zoo.organ_boosting import OrganBoosting

ROWS = 24_000


class Teacher:
    """Until it is fitted, or with a `share` of zero, the targets are the labels."""

    def __init__(self, share: float) -> None:
        self.share = share
        self.risks = self.starts = torch.zeros(0)
        """[hour] of all the training stays, and [case] where in them each one begins."""

    @torch.no_grad()
    def fit(
        self, schema: Schema, batches: Iterable[Batch], seed: int, device: torch.device
    ) -> None:
        if not self.share:
            return
        batches = list(batches)
        trees = OrganBoosting(schema, max_rows=ROWS, encoder={"summaries": FOR_BOOSTED_TREES})
        trees.fit(batches, seed)
        scores = torch.cat([trees.scores(trees.encoder(batch)[batch.valid]) for batch in batches])
        cases, lengths = (torch.cat([getattr(b, k) for b in batches]) for k in ("index", "lengths"))
        starts = cases.new_zeros(int(cases.max()) + 1).index_put(
            (cases,), lengths.cumsum(0) - lengths
        )
        self.risks, self.starts = scores[:, 0].sigmoid().to(device), starts.to(device)

    def targets(self, batch: Batch) -> Tensor:
        """[case, hour] of training stays, between the label and the trees' risk."""
        assert batch.labels is not None
        labels = batch.labels.clamp(min=0).float()
        if not len(self.risks):
            return labels
        hours = torch.arange(labels.shape[1], device=labels.device) * batch.valid
        return labels.lerp(self.risks[self.starts[batch.index, None] + hours], self.share)
