"""A classifier that sees only what its explainer's mask lets through (Rio-Torto et al. 2020).

    state = sum over cells of mask * feature maps / sum of the mask
    loss  = cross-entropy + sparsity * |mean mask - coverage| + smoothness * total variation
            + outside * (share of the mask outside the marks)

The classifier trains first with no mask, then the explainer alone, then both. The paper's plain L1
penalty can be met by a faint mask and larger features. Here each mask's peak is 1 and its mean is
drawn to `coverage`, so it can collapse neither to nothing nor to everything.
"""

from typing import Any

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema
from zoo.core.model import Output
from zoo.layers.convolutions import Adapter, Backbone, Block, GridModel
from zoo.layers.functional import gate

EXPLAINER_FROM, BOTH_FROM = 0.3, 0.45


class Explainer(nn.Module):
    """An encoder-decoder: pictures -> [case, 1, row, column] at the feature maps' resolution."""

    def __init__(self, fine: Backbone | Adapter, is_signal: bool) -> None:
        super().__init__()
        self.fine = fine
        self.coarse = Block(fine.width, fine.width, 4, is_signal)
        self.decode = Block(2 * fine.width, fine.width, 1, is_signal)
        self.level = nn.Conv2d(fine.width, 1, 1)

    def forward(self, pictures: Tensor) -> Tensor:
        fine = self.fine(pictures)
        context = nn.functional.interpolate(self.coarse(fine), fine.shape[2:])
        level = nn.functional.logsigmoid(
            self.level(self.decode(torch.cat([fine, context], 1))).float() - 2
        )
        return (level - level.amax((2, 3), keepdim=True)).exp()


class ClassifierExplainer(GridModel):
    def __init__(
        self,
        schema: Schema,
        filters: int = 16,
        dropout: float = 0.2,
        coverage: float = 0.15,
        sparsity: float = 0.3,
        smoothness: float = 0.1,
        outside: float = 0.0,
        backbone: str = "none",
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder, backbone)
        self.backbone = self.layers_of(filters)
        self.explainer = Explainer(self.layers_of(max(filters // 2, 1)), self.encoder.is_signal)
        self.summary = nn.Dropout(dropout)
        self.output = self.outcome.output_layer(self.backbone.width)

    def frozen(self) -> str | None:
        if self.progress < EXPLAINER_FROM:
            return "^explainer"
        return "^(backbone|output)" if self.progress < BOTH_FROM else None

    def look(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        seen = self.seen(pictures)
        maps, masked = self.backbone(seen), self.progress >= EXPLAINER_FROM
        mask = gate(self.explainer(seen)) if masked else torch.ones_like(maps[:, :1])
        return self.summary((maps * mask).sum((2, 3)) / mask.sum((2, 3))), mask

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.outcome(self.output(states)))

    def losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        assert output.maps is not None
        mask, losses = output.maps[:, 0], super().losses(output, batch)
        # Neighbouring rows of EEG need not be neighbours on the scalp.
        axes = (2,) if self.encoder.is_signal else (1, 2)
        terms = {
            "sparsity": (mask.mean((1, 2)) - self.hparams["coverage"]).abs().mean(),
            "smoothness": torch.stack([mask.diff(dim=axis).abs().mean() for axis in axes]).mean(),
        }
        loss = losses["loss"] + sum(self.hparams[name] * term for name, term in terms.items())
        return losses | terms | {"loss": loss}
