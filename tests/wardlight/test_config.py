import shutil

import pytest
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from datamodules.core.errors import InputError
from tests.helpers import ROOT, command
from wardlight.cli import main
from wardlight.config import compose as config


def configure(*arguments):
    return config.configure(config.parse(arguments))


@pytest.mark.parametrize("path", ["/a b/c=d,e [f]", "/${HOME}", "/2012", "/é'x", r"/a\b"])
def test_any_path_is_kept_as_typed(path, tmp_path):
    settings = configure(f"data.path={path}")
    (tmp_path / "config.yaml").write_text(config.dump(settings), encoding="utf-8")
    assert settings.data.path == path
    assert configure(f"config={tmp_path / 'config.yaml'}") == settings


def test_values_are_typed():
    settings = configure(
        "explain=shap", "+trainer.max_steps=5", "--data.split_seed=None", "model.dropout=1e-2"
    )
    assert (settings.explain, settings.trainer["max_steps"]) == (["shap"], 5)
    assert (settings.data.split_seed, settings.model["dropout"]) == (None, 0.01)
    assert configure("explain=none").explain == []
    assert configure("model=forest").explain == ["shap"]
    table = configure("experiment=table", "data.units.Na (serum)=mmol/L", "data.positive=1")
    assert (table.data.units, table.data.positive) == ({"Na (serum)": "mmol/L"}, "1")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("data.pth=x", "Did you mean 'data.path'"),
        ("model.hiden_size=3", "'model.hidden_size'"),
        ("trainer.max_epoch=3", "'trainer.max_epochs'"),
        ("model=lsmt", "'lstm'"),
        ("explain=[ig,shapp]", "'shap'"),
        ("folds=two", "folds cannot be 'two'"),
        ("folds=0", "1 or more"),
        ("model.hidden_size=1.5", "model.hidden_size"),
        ("model.dropout=2", "less than 1"),
        ("wandb.mode=on", "'offline'"),
        ("trainer.precision=7", "trainer"),
        ("lstm", "key=value"),
        ("experiment=mimic4", "data.path"),
        ("model=bilstm", "reads event_log data"),
        ("-m seed=1,2", "same patients"),
        ("-m model.dropout=0.1,3", "less than 1"),
        ("data.path=nowhere.csv", "nowhere.csv"),
        ("resume=nowhere", "config.yaml"),
        ("model=forest explain=ig", "no gradients"),
        ("model=lstm explainer.concept=renal", "no concepts"),
        ("explainer.layer=lstm2", "no layer 'lstm2'"),
        ("explainer.hour=900", "hour 900"),
    ],
)
def test_a_mistake_gets_one_line_and_no_folder(arguments, words, capsys, tmp_path):
    common = ["train", "data.simulated_cases=40", f"run_dir={tmp_path / 'run'}"]
    assert main([*common, *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("section", ["data", "optimizer", "model", "trainer"])
def test_a_misspelt_key_in_an_experiment_file_is_refused(section, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(config, "CONFIGS", shutil.copytree(config.CONFIGS, tmp_path / "configs"))
    text = f"# @package _global_\n# Mine.\nexperiment: mine\n{section}:\n  sise: 3\n"
    (tmp_path / "configs/experiment/mine.yaml").write_text(text)
    assert main(["train", "experiment=mine"]) == 2
    assert "sise" in capsys.readouterr().err


@pytest.mark.parametrize(("argument", "status"), [("--help", 0), ("sed=1", 2)])
def test_help_and_a_typo_do_not_import_torch(argument, status):
    done = command(argument, module=["-X", "importtime", "train.py"])
    assert done.returncode == status
    assert "torch" not in done.stderr
    assert "Traceback" not in done.stderr


def test_the_sweep_file_gives_arguments_that_train_accepts():
    sweep = yaml.safe_load((ROOT / "configs/sweep.yaml").read_text())
    drawn = {
        key: {"value": p.get("values", [p.get("min")])[0]} for key, p in sweep["parameters"].items()
    }
    arguments = create_sweep_command_args({"args": drawn})["args"]
    settings = configure(*(word for word in sweep["command"] if "$" not in word), *arguments)
    assert (settings.model["hidden_size"], settings.optimizer.learning_rate) == (32, 0.001)


def test_resume_keeps_the_runs_settings(run):
    assert configure(f"resume={run.folder}", "seed=0").explainer.cases == 10
    with pytest.raises(InputError, match="seed differs"):
        configure(f"resume={run.folder}", "seed=1")
