"""Pretrained backbones. One test downloads, and the others read a tiny network from a file."""

import json
import socket
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from huggingface_hub import constants
from PIL import Image
from safetensors.torch import load_file, save_file

import wardlight
from datamodules.core.errors import InputError
from datamodules.images.source import ImageSource
from datamodules.module import CohortDataModule
from explain.methods.base import make_method
from explain.question import Question
from tests.eeg_files import write_images
from tests.helpers import QUICK, attribute, fit
from wardlight.cli import main
from wardlight.config.backbones import DEFAULT
from wardlight.config.compose import configure
from zoo import saving
from zoo.layers.pretrained import Frozen

VIT, RESNET = "test_vit.r160_in1k", "test_resnet.r160_in1k"
BRIEF = (*QUICK, "experiment=images", "explainer.cases=2", "explainer.latent_cases=0")


def weights(folder, name=VIT, seed=0):
    torch.manual_seed(seed)
    save_file(timm.create_model(name).state_dict(), file := folder / f"{name}.safetensors")
    return str(file)


@pytest.fixture(scope="module")
def scans():
    return CohortDataModule(ImageSource(64).simulated(40), batch_size=16)


@pytest.fixture
def passes(monkeypatch):
    """The number of images in each pass through a pretrained network."""
    counts, computed = [], Frozen._computed
    monkeypatch.setattr(Frozen, "_computed", lambda s, x: counts.append(len(x)) or computed(s, x))
    return counts


def test_a_downloaded_backbone_gives_timms_own_features():
    data = CohortDataModule(ImageSource(64).simulated(20))
    model = saving.build("cnn", data.schema, backbone="timm/resnet18.a1_in1k").eval()
    batch = next(data.batches("test"))
    theirs = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).eval()
    mean, std = (torch.tensor(theirs.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    expected = theirs((batch.series.view(-1, 1, 64, 64) / 255 - mean) / std)[3]
    found = model.trunk(model.encoder.picture(model.encoder(batch)))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_failed_download_is_one_line_and_leaves_no_run(tmp_path, monkeypatch, capfd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{closed.getsockname()[1]}"
        address = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("time.sleep", lambda _: None)  # between the attempts
        assert main(["train", *BRIEF, "model.backbone=resnet18", f"run_dir={tmp_path}/run"]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert "Could not download timm/resnet18" in line and "model.backbone" in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("side", "more", "backbone", "size"),
    [
        (300, {}, DEFAULT, 224),
        (300, {"data.size": 448}, DEFAULT, 448),
        (300, {"data.size": 64}, "none", 64),
        (300, {"model.backbone": "none"}, "none", None),
        (300, {"experiment": "breastmnist"}, "none", None),
        (64, {}, "none", None),
        (64, {"model.backbone": "resnet18"}, "resnet18", 224),
        (300, {"data.path": None, "data.size": 224}, "none", 224),
    ],
)
def test_only_large_real_images_get_a_backbone_by_default(side, more, backbone, size, tmp_path):
    Image.new("L", (side, side)).save(tmp_path / "scan.jpg")
    settings = configure({"experiment": "images", "data.path": tmp_path} | more)
    assert (settings.model["backbone"], settings.data.size) == (backbone, size)
    assert settings.explain[0] == ("lrp" if backbone == "none" else "gradcam")


def test_a_users_own_settings_outrank_those_of_the_backbone():
    given = {"experiment": "images", "model.backbone": "resnet18", "explain": "[lrp]"}
    assert configure(given).explain == ["lrp"]


def test_each_image_and_its_mirror_pass_once_over_epochs_and_models(scans, passes, tmp_path):
    settings = {"backbone": weights(tmp_path, seed=1), "encoder": {"jitter": 0.0}}
    model = fit("cnn", scans, 8, **settings)
    fit("classifier_explainer", scans, 8, **settings)
    assert sum(passes) == 2 * len(scans.cases["train"]) + len(scans.cases["validation"])
    kept = sorted(model.trunk.frozen.folder.iterdir())
    model(replace(next(scans.batches("test")), labels=None))
    assert sorted(model.trunk.frozen.folder.iterdir()) == kept
    batch = next(scans.batches("validation"))
    cached = model(batch).logits
    for file in kept:
        file.write_bytes(file.read_bytes()[:-9])
    torch.testing.assert_close(model(batch).logits, cached)


@pytest.mark.parametrize("name", ["cnn", "protopnet", "classifier_explainer"])
def test_a_saved_run_needs_neither_the_file_nor_a_download(name, tmp_path):
    write_images(tmp_path / "data", 30)
    file = weights(tmp_path)
    data = {"path": tmp_path / "data", "positive": "lesion", "size": 40}
    run = wardlight.train(
        *BRIEF, f"model.backbone={file}", model=name, data=data, run_dir=tmp_path / "run"
    )
    assert not run.missing and len(run.metrics["checks"]) == 1
    assert run.metrics["marks"] == {"used_in_training": True, "scored_on": "test"}
    assert "trained to look inside the marks" in run.report.read_text()
    assert not any(
        str(tmp_path).encode() in f.read_bytes() for f in (run.folder / "model").iterdir()
    )
    (tmp_path / f"{VIT}.safetensors").unlink()
    again = wardlight.load(run.folder).predict(tmp_path / "data").set_index("id")["p_lesion"]
    pd.testing.assert_series_equal(
        again[run.predictions["id"]], run.predictions.set_index("id")["p_lesion"], atol=1e-5
    )
    if name == "cnn":
        tuned = wardlight.train(*BRIEF, pretrained=run.folder, run_dir=tmp_path / "tuned")
        old, new = (load_file(r.folder / "model/weights.safetensors") for r in (run, tuned))
        assert all(torch.equal(old[key], new[key]) for key in old if "fixed" in key)


def test_a_model_refuses_other_weights_than_it_was_trained_on(scans, tmp_path):
    trained = fit("cnn", scans, backbone=weights(tmp_path))
    other = saving.build("cnn", scans.schema, backbone=weights(tmp_path, seed=2))
    other.load_state_dict(trained.state_dict())
    with pytest.raises(InputError, match="trained on other weights"):
        other(next(scans.batches("test")))


def test_a_file_is_known_by_the_config_beside_it(scans, tmp_path):
    arrays = load_file(weights(tmp_path))
    torch.save(arrays, file := tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="cannot tell which network"):
        saving.build("cnn", scans.schema, backbone=str(file))
    config = {"architecture": "test_vit", "pretrained_cfg": {"mean": [0.2] * 3}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    fixed = saving.build("cnn", scans.schema, backbone=str(file)).fixed_arrays()
    assert torch.equal(fixed["trunk.fixed.model.cls_token"], arrays["cls_token"])
    np.testing.assert_allclose(fixed["trunk.fixed.mean"], 51)


@pytest.mark.parametrize("fault", ["cut short", "a layer lacks", "another network"])
def test_a_file_that_does_not_fit_is_refused(fault, scans, tmp_path):
    arrays, file = load_file(weights(tmp_path, RESNET)), tmp_path / "test_resnet.safetensors"
    del arrays["layer1.0.conv1.weight"]
    save_file(arrays if fault == "a layer lacks" else load_file(weights(tmp_path)), file)
    file.write_bytes(file.read_bytes()[: 999 if fault == "cut short" else None])
    with pytest.raises(InputError, match="does not hold the weights of test_resnet"):
        saving.build("cnn", scans.schema, backbone=str(file)).fixed_arrays()


def test_a_misspelt_name_and_eeg_are_refused(modules):
    with pytest.raises(InputError, match=r"Did you mean 'resnet18\.a1_in1k'"):
        saving.build("cnn", modules["images"].schema, backbone="resnet18.a1_in1")
    with pytest.raises(InputError, match="Leave it out for EEG"):
        saving.build("cnn", modules["eeg"].schema, backbone="resnet18")


def test_gradients_reach_the_pixels_and_lrp_refuses_what_it_has_no_rule_for(scans, tmp_path):
    vit, resnet = (fit("cnn", scans, backbone=weights(tmp_path, name)) for name in (VIT, RESNET))
    assert "no rule" in make_method("lrp").refusal(vit, Question())
    assert make_method("lrp").refusal(resnet, Question()) is None
    (found,) = attribute("ig", vit, next(scans.batches("test"))[:2])[1]
    torch.testing.assert_close(found.features.sum(1), found.total, rtol=0.02, atol=1e-5)
