"""The models beside which a fine-tuned one is shown: its start, and others from scratch."""

from copy import copy

from datamodules.io.storage import atomic
from wardlight.config.compose import configure
from wardlight.config.settings import Settings
from wardlight.run.folder import Run
from wardlight.run.folds import Fold
from wardlight.run.gains import COMPARED
from wardlight.run.terminal import say
from wardlight.run.trainers import make_trainer
from zoo import saving
from zoo.calibration import calibrate, held_out

STRONG_PEER = {"icu": "boosting", "table": "boosting"}
"""On few cases a network from scratch is easily beaten, and trees are what one would use."""


def _peers(settings: Settings) -> dict[str, Settings]:
    """The run's own settings, with no explanations and for all but the first no old weights."""
    if settings.pretrained is None or settings.is_external or not settings.finetune.compare:
        return {}
    plain = copy(settings)
    plain.explain = []
    found = {"untouched": plain, "from_scratch": (fresh := copy(plain))}
    fresh.pretrained = None
    if name := STRONG_PEER.get(settings.data.kind):
        found[name] = trees = copy(fresh)
        own = configure({"experiment": settings.experiment, "model": name})
        trees.model, trees.encoder, trees.code = own.model, own.encoder, None
    return found


def score_peers(run: Run, fold: Fold, leader: bool) -> None:
    """Every rank takes part. What is done already is not trained again."""
    for name, settings in _peers(fold.settings).items():
        peer = Fold(settings, fold.as_read, fold.number, fold.model.fixed_arrays())
        own = Run(run.folder / COMPARED / name)
        if peer.origin is None:
            if leader:
                say(f"To compare with: {settings.model_name} from scratch.")
            peer.train(own, [])
        elif peer.origin.begun.has_head:
            peer.model = peer.origin.begun.model
            # A new scale leaves the order of the cases as it was, and suits a number's unit.
            calibrate(peer.model, held_out(peer.model, peer.data.batches("validation")))
            if leader:
                with atomic(own.fold(fold.number) / "model") as scratch:
                    saving.save(peer.model, scratch)
            make_trainer(settings.trainer, [], []).strategy.barrier()
        else:
            continue
        peer.test(own, [])
