"""Nothing assumes the CPU. The tests that need a GPU are skipped without one."""

import re
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

import wardlight
from datamodules.core.batch import STEPWISE
from datamodules.core.task import GridTask
from explain.methods.base import make_method
from explain.methods.catalogue import METHODS
from explain.question import Question
from tests.helpers import KINDS, PAIRS, QUICK, attribute, command, trainer
from zoo import saving
from zoo.classifier import Classifier
from zoo.core.estimator import Estimator

NETWORKS = [pair for pair in PAIRS if not issubclass(saving.architecture(pair[1]), Estimator)]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize(("kind", "name"), NETWORKS)
def test_a_training_step_never_waits_for_the_device(kind, name, modules):
    """The meta device has no values, so reading one back, as a host sync does, is an error."""
    data = modules[kind]
    model = saving.build(name, data.schema).to("meta").train()
    batch = data.collators["train"][data.cases["train"][:4]]
    if not isinstance(data.schema.task, GridTask):
        batch = replace(
            batch, **{k: v[:, :2] for k in STEPWISE if (v := getattr(batch, k)) is not None}
        )
    batch = model.encoder.augment(batch.to("meta"))
    model.losses(model(batch), batch)["loss"].backward()
    unused = [key for key, parameter in model.named_parameters() if parameter.grad is None]
    frozen = [key for key, _ in model.named_parameters() if re.search(model.frozen() or "^$", key)]
    assert unused == frozen
    assert len(unused) < len(list(model.parameters()))


@pytest.mark.parametrize(("kind", "name"), NETWORKS)
def test_mixed_precision_trains_and_keeps_float32_weights(kind, name, modules):
    data, torch_dtypes = modules[kind], set()
    module = Classifier(saving.build(name, data.schema), learning_rate=0.01)
    before = deepcopy(module.model)
    for layer in module.learner.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
            layer.register_forward_hook(lambda *call: torch_dtypes.add(call[2].dtype))
    trainer(precision="bf16-mixed", limit_train_batches=4, num_sanity_val_steps=0).fit(
        module, datamodule=data
    )
    assert torch.bfloat16 in torch_dtypes
    pairs = list(zip(before.parameters(), module.model.parameters(), strict=True))
    assert all(new.dtype == torch.float32 and new.isfinite().all() for _, new in pairs)
    assert np.mean([(old - new).abs().max() > 1e-4 for old, new in pairs]) > 0.4


@needs_gpu
@pytest.mark.parametrize(("kind", "name"), PAIRS)
def test_a_gpu_predicts_and_explains_as_the_cpu_does(kind, name, trained, modules):
    model, batch = (
        trained(name, kind),
        modules[kind].collators["test"][modules[kind].cases["test"][:3]],
    )
    moved, there = deepcopy(model).cuda(), batch.to("cuda")
    torch.testing.assert_close(
        moved(there).probabilities.cpu(), model(batch).probabilities, atol=2e-3, rtol=0
    )
    for method in (m for m in METHODS if not make_method(m).refusal(model, Question())):
        found, expected = (
            attribute(method, *side)[1][0].features.cpu()
            for side in ((moved, there), (model, batch))
        )
        assert (found - expected).norm() <= 0.05 * expected.norm() + 1e-5


@needs_gpu
@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_whole_run_on_a_gpu(kind, precision, tmp_path):
    on_gpu = {"accelerator": "gpu", "precision": precision}
    run = wardlight.train(
        *QUICK, "data.workers=1", experiment=kind, trainer=on_gpu, run_dir=tmp_path
    )
    assert run.metrics["checks"]
    assert not run.missing


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are no two GPUs")
def test_two_gpus_predict_each_patient_once(tmp_path):
    done = command(*QUICK, "trainer.accelerator=gpu", "trainer.devices=2", f"run_dir={tmp_path}")
    assert done.returncode == 0, done.stderr
    assert (wardlight.Run(tmp_path).predictions["hour"] == 0).sum() == 24
