"""The command line. It answers `--help` and a misspelt key without importing torch."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from datamodules.core.errors import InputError
from datamodules.io.storage import write_table
from wardlight import __version__, api
from wardlight.run.folder import INCOMPLETE
from wardlight.run.stopping import STOPPED, stoppable

MOST_EXPLAINED = 500
"""Of a larger file, `explain` takes a sample and says so, unless `explainer.cases` is given."""
TRAIN_HELP = """examples:
  python train.py                    a simulated ICU cohort
  python train.py experiment=physionet2012 data.path=FOLDER folds=5
  python train.py experiment=mimic4 data.path=FOLDER data.outcome=aki data.at=24
  python train.py model=lstm 'explain=[ig,shap]' trainer.devices=2
  python train.py experiment=table data.path=my.xlsx data.target=died
  python train.py -m experiment=event_log model.hidden_size=20,40     a grid search
  python train.py -m 'optimizer.learning_rate=interval(0.001,0.01)' search.trials=20
  python train.py data.path=FOLDER pretrained=physionet2012-lstm        fine-tuning
  python train.py resume=RUN_FOLDER

common settings:
  data.path=FILE        your data; without it, a simulated cohort
  data.target=COLUMN    the outcome; with data.target_time=COLUMN, a survival time
  data.outcome=aki      for ICU stays: death, aki, sepsis, ventilation, vasopressors, remaining_stay
  data.at=24            one prediction for each stay, after so many hours
  'data.where=age > 65' who is in an ICU study
  'data.drop=[a,b]'     columns that are no inputs
  data.split=COLUMN     hold out sites or the latest dates; or data.test_path=FILE, or folds=5
  model=NAME            of the zoo, or your own as FILE.py:Class; its settings are model.KEY=VALUE
  run_dir=FOLDER        where the results go

`wardlight list` shows the experiments, models and explainers; docs/configuration.md has every key.
"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def _parser() -> Parser:
    parser = Parser("wardlight", description="Explainable clinical prediction.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "train",
        help="train, score, explain and report",
        usage="%(prog)s [key=value ...]",
        epilog=TRAIN_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    predict = commands.add_parser("predict", help="predict for new data")
    explain = commands.add_parser("explain", help="explain predictions for new data")
    for command in (predict, explain):
        command.epilog = "Settings follow as key=value, such as data.stays=FILE or explain=[shap]."
        command.add_argument(
            "model", metavar="MODEL", help="a pretrained name, a run folder or its model/"
        )
        command.add_argument("data", metavar="DATA", help="a file or folder; needs no labels")
    predict.add_argument("--out", type=Path, required=True, help="a new .csv or .parquet file")
    explain.add_argument("--out", type=Path, required=True, help="a new folder")
    explain.add_argument("--case", action="append", metavar="ID", help="explain this case")
    explain.add_argument("--hour", type=int, help="explain this hour, from the past alone")
    explain.add_argument("--since", type=int, metavar="HOUR", help="explain the change since then")
    explain.add_argument("--concept", metavar="ORGAN", help="explain this organ's forecast")
    explain.add_argument("--by-event", action="store_true", help="make each event a player")
    sofa = commands.add_parser("sofa", help="hourly SOFA scores of any ICU source")
    sofa.epilog = "Settings follow as key=value, such as data.mapping=FILE."
    labels = commands.add_parser("labels", help="the onset of an outcome in each ICU stay")
    labels.epilog = "Settings follow as key=value, such as data.outcome=aki data.stage=2."
    for command in (sofa, labels):
        command.add_argument("data", metavar="DATA", help="a file or folder")
        command.add_argument("--out", type=Path, required=True, help="a new .csv or .parquet file")
    compare = commands.add_parser("compare", help="runs on the same test patients, side by side")
    compare.add_argument(
        "sides",
        nargs="+",
        metavar="RUN",
        help="a run folder, or an existing score: sofa, a column of the data, or FILE:COLUMN. "
        "NAME=RUN gives it a name. Differences are from the first.",
    )
    compare.add_argument("--out", type=Path, required=True, help="a new folder")
    pretrain = commands.add_parser("pretrain", help="pretrain a general model on ICU stays")
    pretrain.epilog = "Each source may be followed by its own data.KEY=VALUE, or labels=false."
    pretrain.add_argument("source", metavar="SOURCE", help="a file or folder; more may follow")
    pretrain.add_argument("--out", type=Path, required=True, help="a new folder")
    commands.add_parser("list", help="show experiments, models, explainers and pretrained weights")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    return guarded(lambda: _command(*_parser().parse_known_args(argv)))


def _command(arguments: argparse.Namespace, overrides: list[str]) -> int:
    if arguments.command == "train":
        return train(overrides)
    if arguments.command == "pretrain":
        api.pretrain(arguments.source, *overrides, out=arguments.out)
        return 0
    commands = {
        "predict": _predict,
        "explain": _explain,
        "sofa": _sofa,
        "labels": _labels,
        "compare": _compare,
        "list": _list,
    }
    commands[arguments.command](arguments, overrides)
    return 0


def train(overrides: Sequence[Any]) -> int:
    return INCOMPLETE * bool(api.train(*overrides).missing)


def guarded(command: Callable[[], int]) -> int:
    """The exit status, with one line in place of a traceback for what the user can mend."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # Importing torch makes a million objects, none of them garbage, and looking for it is slow.
    gc.set_threshold(200_000)
    # OpenMP's threads otherwise spin so long that one busy core makes a run many times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    try:
        with stoppable():
            return command()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return STOPPED


def _predict(arguments: argparse.Namespace, overrides: list[str]) -> None:
    _write(arguments.out, lambda: api.load(arguments.model, *overrides).predict(arguments.data))


def _sofa(arguments: argparse.Namespace, overrides: list[str]) -> None:
    _write(arguments.out, lambda: api.sofa(arguments.data, *overrides))


def _labels(arguments: argparse.Namespace, overrides: list[str]) -> None:
    _write(arguments.out, lambda: api.labels(arguments.data, *overrides))


def _compare(arguments: argparse.Namespace, overrides: list[str]) -> None:
    print(api.compare(*arguments.sides, *overrides, out=arguments.out))
    print(f"Report: {arguments.out / 'report.html'}")


def _write(out: Path, make: Callable[[], Any]) -> None:
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out {out} must end in .csv or .parquet.")
    if out.exists():
        raise InputError(f"{out} exists, and nothing is overwritten. Choose another --out.")
    write_table(out, table := make())
    print(f"{len(table)} rows for {table['id'].nunique()} cases: {out}")
    if "event" in table:
        from wardlight.scoring.episodes import detected

        events = detected(table)
        print(f"{len(events)} seizures detected" + ", in seconds:" * bool(len(events)))
        for each in events.itertuples():
            print(f"  {each.recording}: {each.start:g} to {each.end:g}, up to {each.peak:.0%}")


def _explain(arguments: argparse.Namespace, overrides: list[str]) -> None:
    question = {name: getattr(arguments, name) for name in ("hour", "since", "concept", "by_event")}
    predictor = api.load(arguments.model, *overrides)
    predictor.most_explained = predictor.most_explained or MOST_EXPLAINED
    result = predictor.explain(arguments.data, case=arguments.case, out=arguments.out, **question)
    for case in arguments.case or ():
        print("\n  ".join([f"{case}:", *result.sentences(case)]))
    print(f"Report: {arguments.out / 'report.html'}")


def _list(_arguments: argparse.Namespace, _overrides: list[str]) -> None:
    from explain.methods.catalogue import TITLES
    from wardlight.config.compose import options
    from wardlight.inference.pretrained import shipped

    groups = {
        "experiment": options("experiment"),
        "model": options("model"),
        "explain": TITLES,
        "pretrained": shipped(),
    }
    for key, choices in groups.items():
        print(f"{key}=")
        for name, description in choices.items():
            print(f"  {name:29}{description}")
