"""The one-directional LSTM that the hourly networks share."""

import torch
from torch import Tensor, nn

SUMMARIES = ("latest", "mean", "deviation", "mean_deviation", "freshness")


class CausalLSTM(nn.Module):
    """[case, hour, channel] -> [case, hour, hidden]

    Sequences are padded, not packed: padding follows the real hours and so cannot reach them, and
    packing would leave the CPU's fast kernel.
    """

    def __init__(self, channels: int, projection_size: int, hidden_size: int) -> None:
        super().__init__()
        self.projection = nn.Linear(channels, projection_size)
        self.lstm = nn.LSTM(projection_size, hidden_size, batch_first=True)

    def forward(self, channels: Tensor) -> Tensor:
        states: Tensor = self.lstm(torch.tanh(self.projection(channels)))[0]
        return states
