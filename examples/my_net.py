"""Your own network, in Wardlight's pipeline.

    python train.py model=examples/my_net.py:MyNet model.width=32
    wardlight predict RUN DATA model=examples/my_net.py:MyNet --out risks.csv

It is a plain `nn.Module`, and imports nothing of Wardlight's.
"""

import torch
from torch import Tensor, nn


class MyNet(nn.Module):
    """Batch norm, and attention to earlier steps."""

    def __init__(self, inputs: int, outputs: int, width: int = 16, heads: int = 2) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        self.norm = nn.BatchNorm1d(width)
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.output = nn.Linear(width, outputs)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """[case, step, input] -> [case, step, output]. A table has one step."""
        steps = torch.arange(x.shape[1], device=x.device)
        real, states = steps < lengths[:, None], self.embed(x)
        # Padding must not count in the batch's statistics, and no step may read a later one.
        states = states.masked_scatter(real[..., None], self.norm(states[real])).relu()
        later = steps > steps[:, None]
        attended, _ = self.attention(states, states, states, attn_mask=later, need_weights=False)
        return self.output(states + attended)
