"""RETAIN (Choi et al. 2016): a linear model whose weights two RNNs choose, reading backwards.

    v_i = W (x_i - reference)                            visit i, embedded
    alpha = softmax(w . RNN_alpha(v_t, ..., v_1) + b)    how much each visit counts
    beta_i = tanh(W_beta RNN_beta(v_t, ..., v_i) + b)    and each of its units
    score = W_out sum_i alpha_i beta_i * v_i + b

With alpha and beta as they are, the score is a sum with one term for each input of each visit.

The RNNs are LSTMs, where the paper's experiments use GRUs: PyTorch's LSTM is several times as fast
on a CPU. The inputs are counted from those of the reference record, and not from zero.

In a trace, each event is a visit. An ICU stay has a prediction at every hour, and reading all the
earlier hours again for each would cost the square of its length. So here too it departs from the
paper: going back from the predicted hour, the visits are the means of 1, 2, 4, ... hours, and the
last of the `visits` holds all that remain. The RNNs do start anew from each hour, no hour is left
out, and since a mean is linear, each hour's terms stay exact.
"""

from typing import Any

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from zoo.core.model import Model, Output
from zoo.layers.functional import gate

REFERENCE_STEPS = 48


class RETAIN(Model):
    kinds = ("icu", "event_log")
    latent_layer = "dropout"
    reference: Tensor

    def __init__(
        self,
        schema: Schema,
        embedding_size: int = 32,
        hidden_size: int = 16,
        visits: int = 6,
        dropout: float = 0.2,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder)
        if not 1 <= visits <= 32:
            raise InputError("model.visits must be from 1 to 32.")
        self.visits = visits
        self.register_buffer("reference", self._reference_channels())
        self.embedding = nn.Linear(self.encoder.width, embedding_size, bias=False)
        self.alpha_rnn = nn.LSTM(embedding_size, hidden_size)
        self.beta_rnn = nn.LSTM(embedding_size, hidden_size)
        self.alpha = nn.Linear(hidden_size, 1)
        self.beta = nn.Linear(hidden_size, embedding_size)
        # With beta near zero, no gradient would reach the embedding at first.
        nn.init.ones_(self.beta.bias)
        self.dropout = nn.Dropout(dropout)
        self.output = self.outcome.output_layer(embedding_size)

    def project(self, channels: Tensor) -> Tensor:
        return self.embedding(channels - self.reference)

    def forward_features(self, projected: Tensor, lengths: Tensor) -> Tensor:
        ends = lengths[:, None]
        if not self.encoder.of_events:
            ends = torch.ones_like(projected[..., 0], dtype=torch.long).cumsum(1)
        return self._context(projected, ends)

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.outcome(self.output(self.dropout(states))))

    def forward_projected(self, projected: Tensor, last: Tensor, lengths: Tensor) -> Output:
        """No earlier hour's prediction is needed for the last one."""
        return self.forward_head(self._context(projected, lengths[:, None])[:, 0], last)

    def forward_attending(self, channels: Tensor, lengths: Tensor, record: Tensor) -> Output:
        """At the last step, with the alpha and beta of `record`. It is affine in `channels`."""
        ends = lengths[:, None]
        alpha, beta = self._attend(*self._visits(self.project(record), ends))
        context = (alpha * beta * self._visits(self.project(channels), ends)[0]).sum(0)
        return self.forward_head(context[:, 0], channels)

    def attention(self, channels: Tensor, lengths: Tensor) -> Tensor:
        """[case, step] alpha at the last step. A visit's hours share its weight equally."""
        ends, ones = lengths[:, None], torch.ones_like(channels[..., :1])
        alpha = self._attend(*self._visits(self.project(channels), ends))[0]
        shares = torch.autograd.functional.vjp(lambda x: self._visits(x, ends)[0], ones, alpha)[1]
        return shares[..., 0]

    @torch.no_grad()
    def _reference_channels(self) -> Tensor:
        """[channel] the mean over the reference record's steps.

        Left in, it would be a bias through which beta moves the score with no input to show for it.
        """
        static = torch.zeros(1, len(self.schema.static))
        series = torch.full((1, REFERENCE_STEPS, len(self.schema.series)), torch.nan)
        blank = Batch(torch.arange(1), static, series, torch.tensor([REFERENCE_STEPS]))
        channels: Tensor = self.encoder.eval()(self.encoder.baselines(blank)[-1])
        self.encoder.train()
        return channels[0].mean(0)

    def _context(self, embedded: Tensor, ends: Tensor) -> Tensor:
        """[case, prediction, unit], each from the number of steps in `ends` [case, prediction]."""
        visits, real = self._visits(embedded, ends)
        alpha, beta = self._attend(visits, real)
        return (gate(alpha * beta) * visits).sum(0)

    def _visits(self, steps: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        """[visit, case, prediction, unit], latest first, and whether the record reaches each."""
        case = torch.arange(len(steps), device=steps.device)[:, None]

        def at(values: Tensor, step: Tensor) -> Tensor:
            rows = (case * values.shape[1] + step).flatten()
            return values.flatten(0, 1).index_select(0, rows).unflatten(0, step.shape)

        if self.encoder.of_events:
            event = ends - 1 - torch.arange(steps.shape[1], device=steps.device)[:, None, None]
            return at(steps, event.clamp(min=0)), event[..., None] >= 0
        back = 2 ** torch.arange(self.visits, device=steps.device)[:, None, None] - 1
        edges = torch.cat([(ends - back).clamp(min=0), torch.zeros_like(ends)[None]])
        totals = at(nn.functional.pad(steps.float().cumsum(1), (0, 0, 1, 0)), edges)
        hours = (edges[:-1] - edges[1:])[..., None]
        return (totals[:-1] - totals[1:]) / hours.clamp(min=1), hours > 0

    def _attend(self, visits: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Visits that the record does not reach come last, and so cannot affect the others."""
        rows = visits.flatten(1, 2)
        alpha = self.alpha(self.alpha_rnn(rows)[0]).view(real.shape)
        beta = self.beta(self.beta_rnn(rows)[0]).view(visits.shape)
        return alpha.masked_fill(~real, -torch.inf).softmax(0), beta.tanh()
