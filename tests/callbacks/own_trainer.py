"""Scores and explains a saved model in a plain Trainer: FOLDER DEVICES CASES TEST_STAYS."""

import sys
from pathlib import Path

from callbacks import Attributions, ConceptRelevance, LatentProjection
from datamodules.icu.source import IcuSource
from datamodules.module import CohortDataModule
from explain.methods.base import make_method
from tests.helpers import trainer
from zoo import saving
from zoo.classifier import Classifier

folder, (devices, cases, stays) = Path(sys.argv[1]), map(int, sys.argv[2:])
out = folder / str(devices)
methods = ["ig", "lrp", "occlusion", *(make_method(m, samples=96) for m in ("shap", "lime"))]
callbacks = [Attributions(methods, out, cases), ConceptRelevance(out), LatentProjection(folder=out)]
data = CohortDataModule(IcuSource().simulated(300), IcuSource().simulated(stays, seed=5))
module = Classifier(saving.load(folder))
runner = trainer(devices=devices, callbacks=callbacks)
runner.validate(module, datamodule=data, verbose=False)
validation = runner.callback_metrics["val/loss"].item()
(scores,) = runner.test(module, datamodule=data, verbose=False)
if runner.is_global_zero:
    module.scored.assign(auroc=scores["test/auroc"], loss=validation).to_parquet(out / "scored")
