"""The probe of Moreira et al.: a hidden layer, through two dense layers, to two dimensions."""

import numpy as np
import torch
from torch import nn

STEPS, BATCH_SIZE, LEARNING_RATE = 300, 256, 0.01


class Autoencoder(nn.Module):
    """units -> sizes[0] -> sizes[1] -> 2, and back, trained on the squared error of `points`."""

    def __init__(self, points: np.ndarray, sizes: tuple[int, int], seed: int) -> None:
        super().__init__()
        with torch.inference_mode(False), torch.enable_grad():
            torch.manual_seed(seed)
            data, units = torch.tensor(points).float(), points.shape[1]
            self.encoder, self.decoder = _dense(units, *sizes, 2), _dense(2, *sizes[::-1], units)
            optimizer = torch.optim.Adam(self.parameters(), LEARNING_RATE, fused=True)
            for rows in torch.randint(len(data), (STEPS, BATCH_SIZE)):
                optimizer.zero_grad()
                nn.functional.mse_loss(
                    self.decoder(self.encoder(data[rows])), data[rows]
                ).backward()
                optimizer.step()

    @torch.no_grad()
    def forward(self, points: np.ndarray) -> np.ndarray:
        return self.encoder(torch.tensor(points).float()).double().numpy()


def _dense(start: int, first: int, second: int, end: int) -> nn.Sequential:
    layers = nn.Linear(start, first), nn.Linear(first, second), nn.Linear(second, end)
    return nn.Sequential(layers[0], nn.SiLU(), layers[1], nn.SiLU(), layers[2])
