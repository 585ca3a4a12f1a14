"""What several test files share: a plain Trainer, the command line, and fixture files."""

import gzip
import subprocess
import sys
import tarfile
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import Trainer

from datamodules.icu.source import IcuSource
from explain.kinds import pose
from explain.methods.base import explaining, make_method
from explain.question import Question
from wardlight.config.compose import options
from zoo.calibration import calibrate, held_out
from zoo.classifier import Classifier
from zoo.core.estimator import Estimator
from zoo.saving import architecture, build

ROOT = Path(__file__).parent.parent
KINDS = ("icu", "event_log", "table", "eeg", "images")
PAIRS = [
    (kind, name) for name in options("model") if name != "cox" for kind in architecture(name).kinds
]
GENERAL_METHODS = ("ig", "occlusion", "shap", "lime", "lrp")
QUICK = (
    "trainer.max_epochs=2",
    "trainer.enable_progress_bar=false",
    "data.simulated_cases=120",
    "wandb.mode=disabled",
)


def trainer(epochs=1, **more):
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    settings = {"accelerator": "cpu", "gradient_clip_val": 1, "use_distributed_sampler": False}
    return Trainer(max_epochs=epochs, **quiet | settings | more)


def fit(name, data, epochs=1, callbacks=None, **settings):
    torch.manual_seed(0)
    model = build(name, data.schema, **settings)
    if isinstance(model, Estimator):
        model.fit(data.batches("fitting"))
        calibrate(model, held_out(model, data.batches("validation")))
    else:
        trainer(epochs, callbacks=callbacks).fit(Classifier(model, 0.01), datamodule=data)
    return model.eval()


def attribute(name, model, batch, question=None, seed=0, **settings):
    """(parts, attributions) at each case's last step."""
    with explaining(model):
        parts = pose(model, batch, question or Question())
        return parts, make_method(name, **settings).attribute(parts, seed)


@torch.no_grad()
def risk(model, batch):
    """[case] at the last step, through the model's plain forward pass."""
    probabilities = model(batch).probabilities
    last = batch.lengths.clamp(max=probabilities.shape[1]) - 1
    return probabilities[torch.arange(len(batch)), last, 1]


def command(*arguments, module=("train.py",), python=sys.executable, **options):
    return subprocess.run(
        [python, *module, *map(str, arguments)],
        **{"cwd": ROOT, "capture_output": True, "text": True, "timeout": 600} | options,
        check=False,
    )


def icu(rows, stays, **settings):
    """A cohort from (stay, time, variable, value) rows and a dict of the stays' columns."""
    measurements = pd.DataFrame(rows, columns=["stay", "time", "variable", "value"])
    return IcuSource(**settings).read(measurements, pd.DataFrame(stays))


def column(cohort, name):
    return cohort.series[:, [feature.name for feature in cohort.layout.series].index(name)]


def write_physionet2012(folder, name="a", stays=20, packed=False, first_id=100000):
    """Generated records and their Outcomes file, in the challenge's format."""
    rng = np.random.default_rng(first_id)
    records = folder / f"set-{name}"
    records.mkdir(parents=True)
    outcomes = ["RecordID,SAPS-I,SOFA,Length_of_stay,Survival,In-hospital_death"]
    for number in range(stays):
        record, died = first_id + number, int(number % 3 == 0)
        static = {"RecordID": record, "Age": 50 + number, "Gender": number % 2, "Height": -1}
        lines = [f"00:00,{key},{value}" for key, value in (static | {"ICUType": 3}).items()]
        for hour in range(0, 48, 3):
            lines.append(f"{hour:02d}:30,HR,{rng.integers(60, 100) + 20 * died}")
            lines.append(f"{hour:02d}:45,GCS,{rng.integers(9, 16) - 6 * died}")
        (records / f"{record}.txt").write_text("\n".join(["Time,Parameter,Value", *lines, ""]))
        outcomes.append(f"{record},10,5,8,-1,{died}")
    (folder / f"Outcomes-{name}.txt").write_text("\n".join([*outcomes, ""]))
    if packed:
        with tarfile.open(folder / f"set-{name}.tar.gz", "w:gz") as archive:
            archive.add(records, records.name)
        for file in records.iterdir():
            file.unlink()
        records.rmdir()
    return folder


def write_xes(path, log):
    """A pm4py-style frame as XES, with nested and log-level attributes as real files have."""

    def attribute(key, value):
        kind = "date" if isinstance(value, pd.Timestamp) else "string"
        text = value.isoformat() if kind == "date" else str(value)
        return f"<{kind} key={quoteattr(key.removeprefix('case:'))} value={quoteattr(text)}/>"

    lines = ['<log xmlns="http://www.xes-standard.org/">', '<global scope="event">']
    lines += [attribute("concept:name", "unknown"), "</global>"]
    of_case = [name for name in log if name.startswith("case:")]
    for _, events in log.groupby("case:concept:name"):
        lines += ["<trace>", *(attribute(k, v) for k, v in events.iloc[0][of_case].items())]
        for event in events.drop(columns=of_case).to_dict("records"):
            lines.append(f"<event>{''.join(attribute(k, v) for k, v in event.items())}</event>")
        lines.append("</trace>")
    text = "\n".join([*lines, "</log>"]).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path
