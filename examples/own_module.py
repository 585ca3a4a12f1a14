"""Wardlight's callbacks on your own LightningModule: python examples/own_module.py [DEVICES]"""

import sys

import torch
from lightning.pytorch import LightningModule, Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import callbacks

NAMES = ["heart_rate", "lactate", "sodium", "glucose", "platelets", "urea"]


class Net(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(len(NAMES), 16, batch_first=True)
        self.output = nn.Linear(16, 1)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.output(self.lstm(x)[0][torch.arange(len(x)), lengths - 1])[:, 0]

    def training_step(self, batch: list[Tensor]) -> Tensor:
        x, lengths, y = batch
        return nn.functional.binary_cross_entropy_with_logits(self(x, lengths), y)

    def test_step(self, batch: list[Tensor]) -> None:
        self.log("test/loss", self.training_step(batch), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.02)


def stays(count: int) -> TensorDataset:
    """Made-up, padded sequences, whose outcome depends on lactate alone."""
    lengths = torch.randint(4, 13, (count,))
    x = torch.randn(count, 12, len(NAMES)) * (torch.arange(12) < lengths[:, None])[..., None]
    return TensorDataset(x, lengths, (x[..., 1].sum(1) > 0).float())


if __name__ == "__main__":
    torch.manual_seed(0)
    train, test, module = stays(800), stays(101), Net()
    why = callbacks.Attributions(["ig", "shap", "lime"], "results", cases=24, features=NAMES)
    where = callbacks.LatentProjection(folder="results")
    devices = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    trainer = Trainer(max_epochs=6, devices=devices, callbacks=[why, where])
    trainer.fit(module, DataLoader(train, batch_size=32, shuffle=True))
    trainer.test(module, DataLoader(test, batch_size=32))
    if trainer.is_global_zero and why.result is not None:
        print(why.result.importance("shap"), *why.result.sentences(), sep="\n")
