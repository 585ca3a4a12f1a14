"""ProtoPNet (Chen et al. 2019): "this part looks like that part of a training case".

    d_j        = the least squared distance between prototype j and a patch of the case
    similarity = log((d + 1) / (d + epsilon))
    score_c    = sum over j of weight_cj * similarity_j
    loss       = cross-entropy + cluster * (least d of the case's class)
                 - separation * (least d of the others) + l1 * |weights to wrong classes|

During the warm-up a plain layer trains the layers that make the patches, while the prototypes move
to the patches that this layer finds most telling: a rare finding is otherwise never a prototype's
nearest patch, and is never learned. Then all train jointly. `on_fit_end` pushes each prototype onto
its nearest training patch, prunes, and refits the last layer, which was fixed.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema
from zoo.core.model import Output
from zoo.layers.convolutions import GridModel
from zoo.layers.functional import take_saved_shapes
from zoo.outcomes.base import minimise

EPSILON = 1e-4
WARM_UNTIL = 0.3
PACE = 8
"""Prototypes are stored divided by this, and so train so many times as fast as the backbone."""
TELLING = 0.65
"""The AUROC for its class, on the training cases, below which a prototype is pruned."""
FAR_ENOUGH = 4.0
"""Separation asks for no more, or it would spend the network on distances that decide nothing."""


def similarity(distances: Tensor) -> Tensor:
    return ((distances + 1) / (distances + EPSILON)).log()


class ProtoPNet(GridModel):
    head_pattern = r"^(plain|prototypes|weights|outcome|examples|cells|names)"

    belongs: Tensor
    """[class, prototype]"""
    weights: Tensor
    examples: Tensor
    """[prototype, step, series feature] the training case that each was pushed onto."""
    cells: Tensor
    """[prototype, (row, column)] its patch in that case's feature map."""
    names: Tensor
    """Those cases' ids, as the bytes of a JSON list."""

    def __init__(
        self,
        schema: Schema,
        filters: int = 16,
        prototypes: int = 10,
        depth: int = 16,
        cluster: float = 0.05,
        separation: float = 0.02,
        l1: float = 0.02,
        outside: float = 0.0,
        backbone: str = "none",
        encoder: dict[str, Any] | None = None,
    ) -> None:
        """There are `prototypes` for each class, of `depth` numbers each."""
        super().__init__(schema, encoder, backbone)
        classes = len(schema.task.classes)
        self.backbone = self.layers_of(filters)
        self.patches = nn.Sequential(nn.Conv2d(self.backbone.width, depth, 1), nn.Sigmoid())
        self.prototypes = nn.Parameter(torch.rand(classes * prototypes, depth) / PACE)
        self.plain = nn.Conv2d(depth, classes, 1)
        self.summary = nn.Identity()
        self.register_buffer(
            "belongs", torch.eye(classes).repeat_interleave(prototypes, 1) > 0, False
        )
        self.register_buffer("weights", torch.where(self.belongs, 1.0, -0.5) * 2 / prototypes)
        self.register_buffer("examples", torch.zeros(0))
        self.register_buffer("cells", torch.zeros((len(self.prototypes), 2), dtype=torch.long))
        self.register_buffer("names", torch.zeros(0, dtype=torch.uint8))
        take_saved_shapes(self, "examples", "names")

    def frozen(self) -> str | None:
        return None if self.progress < WARM_UNTIL else "^plain"

    def _distances(self, patches: Tensor) -> Tensor:
        """[case, prototype, row, column], as differences, which stay exact near zero."""
        rows = patches.float().flatten(2).transpose(1, 2)
        apart = torch.cdist(
            rows, PACE * self.prototypes[None], compute_mode="donot_use_mm_for_euclid_dist"
        )
        return apart.square().transpose(1, 2).unflatten(2, patches.shape[2:])

    def _patches(self, pictures: Tensor) -> Tensor:
        return self.patches(self.backbone(self.seen(pictures)))

    def saliency(self, maps: Tensor) -> Tensor:
        """Where the prototypes find their like, as in Barnett et al. 2021."""
        return similarity(maps).sum(1)

    def look(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        distances = self._distances(self._patches(pictures))
        return self.summary(similarity(distances.amin((2, 3)))), distances

    def forward_batch(self, batch: Batch) -> Output:
        if self.progress >= WARM_UNTIL:
            return super().forward_batch(batch)
        assert batch.labels is not None
        channels, labels = self.encoder(batch), batch.labels[:, 0]
        patches = self._patches(self.encoder.picture(channels))
        evidence, at = self.plain(patches).flatten(2).max(2)
        distances = self._distances(patches.detach())
        cases = torch.arange(len(batch), device=labels.device)
        to_telling, own = distances.flatten(2)[cases, :, at[cases, labels]], self.belongs[labels]
        penalties = {
            "plain": nn.functional.cross_entropy(evidence, labels),
            "pull": ((to_telling * own).sum(0) / own.sum(0).clamp(min=1)).mean(),
        }
        output = self.forward_head(similarity(distances.detach().amin((2, 3)))[:, None], channels)
        return replace(output, maps=distances.detach(), penalties=penalties)

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.outcome(nn.functional.linear(states, self._to_scores(self.weights))))

    def _to_scores(self, weights: Tensor) -> Tensor:
        return weights.diff(dim=0) if len(weights) == 2 else weights

    def points(self, similarities: Tensor, classes: Tensor) -> Tensor:
        """[case, prototype] parts of each case's score for its class, beside the offset."""
        weights = self._to_scores(self.weights) * self.outcome.slope
        return similarities * weights[classes.clamp(max=len(weights) - 1)]

    def losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        assert output.maps is not None and batch.labels is not None
        losses, own = super().losses(output, batch), self.belongs[batch.labels[:, 0]]
        least = output.maps.amin((2, 3))
        cluster = least.masked_fill(~own, torch.inf).amin(1).mean()
        separation = least.masked_fill(own, torch.inf).amin(1).clamp(max=FAR_ENOUGH).mean()
        loss = losses["loss"] + sum(output.penalties.values())
        loss = loss + self.hparams["cluster"] * cluster - self.hparams["separation"] * separation
        return losses | {"loss": loss, "cluster": cluster, "separation": separation}

    @torch.no_grad()
    def on_fit_end(self, batches: Callable[[], Iterable[Batch]], ids: Sequence[str]) -> None:
        super().on_fit_end(batches, ids)
        self._push(batches(), ids)
        seen = [
            (self.forward_features(self.encoder(b), b.lengths)[:, 0], b.labels) for b in batches()
        ]
        similarities, labels = (torch.cat(each).cpu() for each in zip(*seen, strict=True))
        self._refit(similarities.double(), labels[:, 0])

    def _refit(self, similarities: Tensor, labels: Tensor) -> None:
        """A prototype that all classes resemble alike is pruned: its points would be a mere bias,
        yet would be drawn as evidence. The offset takes their place.
        """
        belongs, mean = self.belongs.cpu(), similarities.mean(0)
        ranks, own = similarities.argsort(0).argsort(0) / len(labels), belongs[labels]
        auroc = 0.5 + (ranks * own).sum(0) / own.sum(0) - (ranks * ~own).sum(0) / (~own).sum(0)
        kept = auroc >= auroc.max().clamp(max=TELLING)

        def weights(fitted: Tensor) -> Tensor:
            # To look like a class may only speak for it.
            free = fitted[len(belongs) :].view(belongs.shape)
            return torch.where(belongs, free.exp() / self.hparams["prototypes"], free) * kept

        def loss(fitted: Tensor) -> Tensor:
            logits = (similarities - mean) @ weights(fitted).T + fitted[: len(belongs)]
            wrong = weights(fitted)[~belongs].abs().sum()
            return nn.functional.cross_entropy(logits, labels) + self.hparams["l1"] * wrong

        fitted = minimise(loss, len(belongs) + belongs.numel(), len(labels))
        # Prototypes that were pushed onto one patch are one piece of evidence, held by the first.
        first = (self.prototypes[:, None] == self.prototypes).all(2).int().argmax(1)
        self.weights.zero_().index_add_(1, first, weights(fitted).to(self.weights))
        self.outcome.slope.fill_(1)
        self.outcome.offset.copy_(
            self._to_scores(fitted[: len(belongs)] - weights(fitted) @ mean.float())
        )

    def _push(self, batches: Iterable[Batch], ids: Sequence[str]) -> None:
        nearest, pushed = torch.full_like(self.weights[0], torch.inf), self.prototypes.clone()
        sources: dict[int, tuple[Tensor, str]] = {}
        for batch in batches:
            assert batch.labels is not None
            patches = self._patches(self.encoder.picture(self.encoder(batch)))
            foreign = ~self.belongs[batch.labels[:, 0], :, None, None]
            distances = self._distances(patches).masked_fill(foreign, torch.inf).transpose(0, 1)
            least, at = distances.flatten(1).min(1)
            for j in (least < nearest).nonzero()[:, 0].tolist():
                case, row, column = map(int, torch.unravel_index(at[j], distances.shape[1:]))
                nearest[j], pushed[j] = least[j], patches[case, :, row, column] / PACE
                self.cells[j] = torch.tensor([row, column])
                sources[j] = batch.series[case], str(ids[int(batch.index[case])])
        examples, names = zip(*(sources[j] for j in range(len(pushed))), strict=True)
        self.prototypes.copy_(pushed)
        self.examples = torch.stack(examples)
        self.names = self.names.new_tensor(list(json.dumps(names).encode()))

    @property
    def sources(self) -> list[str]:
        """The id of each prototype's training case; none before the push."""
        return list(json.loads(bytes(self.names.tolist()) or "[]"))
