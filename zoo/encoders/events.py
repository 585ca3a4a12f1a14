"""A trace of events -> channels: embedded categories, numbers, time gaps and case attributes."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.schema import ELAPSED, Schema
from zoo.encoders.base import Encoder
from zoo.encoders.scaling import NormalScores, StaticColumns


class EventEncoder(Encoder):
    """An event's categories are embedded and summed. An unseen or missing one adds nothing.

    Gaps are derived here from the times, so deleting an event equals deleting it from the file.
    """

    of_events = True
    smoothing = 0.05
    """Embeddings can otherwise learn a small log by heart."""
    categorical: Tensor
    numeric: Tensor
    first_row: Tensor

    def __init__(
        self,
        schema: Schema,
        reads_history: bool = True,
        embedding_size: int = 64,
        attribute_dropout: float = 0.2,
        value_dropout: float = 0.35,
    ) -> None:
        """Training hides single attributes, and from each case every occurrence of some values."""
        super().__init__(schema, reads_history)
        series = schema.series
        self.attribute_dropout, self.value_dropout = attribute_dropout, value_dropout
        self.timed = series[-1].name == ELAPSED
        attributes = range(len(series) - self.timed)
        categorical = [i for i in attributes if series[i].categories is not None]
        numeric = [i for i in attributes if series[i].categories is None]
        sizes = torch.tensor([len(series[i].categories or ()) for i in categorical])
        self.embedding = nn.EmbeddingBag(
            int(sizes.sum()) + 1, embedding_size, mode="sum", padding_idx=0
        )
        self.embedding.weight.data *= 0.1
        self.scores = NormalScores([series[i] for i in numeric])
        self.static = StaticColumns(schema.static)
        # Channels that mix an event's attributes are counted with its activity.
        owners = [0] * embedding_size + numeric + [len(series) - 1] * (2 * self.timed)
        owners += [len(series) + i for i in self.static.owners]
        self.width = len(owners)
        self.names = [
            *map(str, range(embedding_size)),
            *(f"event:{series[i].name}" for i in numeric),
        ]
        self.names += ["event gap", "event time"] * self.timed + self.static.names
        for name, at in {"categorical": categorical, "numeric": numeric, "owners": owners}.items():
            self.register_buffer(name, torch.tensor(at, dtype=torch.long), persistent=False)
        self.register_buffer("first_row", sizes.cumsum(0) - sizes + 1, persistent=False)

    def axes(self) -> list[list[str]]:
        rows = [f"{f.name}={name}" for f in self.schema.series for name in f.categories or ()]
        return [self.names, ["unseen", *rows]]

    def forward(self, batch: Batch) -> Tensor:
        """[case, event, channel]"""
        series = batch.series
        codes = series[..., self.categorical]
        rows = torch.where(codes >= 0, codes + self.first_row, 0).long()
        if self.training:
            lots = torch.rand(len(rows), self.embedding.num_embeddings, device=rows.device)
            hidden = lots.gather(1, rows.flatten(1)).view_as(rows) < self.value_dropout
            rows = rows.masked_fill(hidden | (torch.rand_like(codes) < self.attribute_dropout), 0)
        channels = [self.embedding(rows.flatten(0, 1)).unflatten(0, rows.shape[:2])]
        channels.append(self.scores(series[..., self.numeric]))
        if self.timed:
            days = series[..., -1:] - series[:, :1, -1:]
            gaps = days.diff(dim=1, prepend=days[:, :1])
            channels += [(24 * x.nan_to_num()).log1p() / 8 for x in (gaps, days)]
        channels.append(self.static(batch.static)[:, None].expand(-1, series.shape[1], -1))
        return torch.cat(channels, dim=2)

    def baselines(self, batch: Batch, since: Tensor | None = None) -> list[Batch]:
        """As many events, all blank, with typical case attributes."""
        blank = torch.full_like(batch.series, torch.nan)
        return [replace(batch, series=blank, static=self.typical_static(batch))]
