"""The probe of Moreira et al.: a hidden layer, through two dense layers, to two dimensions."""

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn


class Autoencoder(LightningModule):
    """units -> sizes[0] -> sizes[1] -> 2, and back, trained on the squared error."""

    def __init__(self, units: int, sizes: tuple[int, int], learning_rate: float = 0.01) -> None:
        super().__init__()
        self.encoder, self.decoder = _dense(units, *sizes, 2), _dense(2, *sizes[::-1], units)
        self.learning_rate = learning_rate

    def forward(self, points: Tensor) -> Tensor:
        code: Tensor = self.encoder(points)
        return code

    def training_step(self, points: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.decoder(self(points)), points)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.learning_rate, fused=True)


def _dense(start: int, first: int, second: int, end: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(start, first),
        nn.SiLU(),
        nn.Linear(first, second),
        nn.SiLU(),
        nn.Linear(second, end),
    )
