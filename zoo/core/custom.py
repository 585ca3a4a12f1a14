"""A user's own network, or any scikit-learn classifier, behind the seam of the zoo's models."""

import importlib.util
import inspect
import re
import sys
from annotationlib import Format
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError, suggest
from datamodules.core.schema import Schema
from zoo.core.estimator import Estimator
from zoo.core.model import Model, Output
from zoo.layers.functional import noting_layers, take_saved_shapes

MOST_HOURS = 60_000
"""Of ICU stays that an estimator is fitted on, as for the zoo's own."""
PLAIN_TYPES = ("collections", "numpy")
"""Packages whose classes a stored estimator may hold, beside scikit-learn's and the named one's."""


def find_class(name: str) -> type:
    """`file.py:Class`, `package.module:Class` or `package.module.Class`."""
    place, _, attribute = name.rpartition(":" if ":" in name else ".")
    try:
        if place.endswith(".py"):
            module = _module_at(Path(place).expanduser().absolute())
        else:
            sys.path += {str(Path.cwd())} - set(sys.path)
            module = resolve_name(f"{place}:")
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"model={name} cannot be imported: {error}.") from error
    classes = dict(inspect.getmembers(module, inspect.isclass))
    if attribute not in classes:
        raise InputError(f"{place} has no class '{attribute}'. {suggest(attribute, classes)}")
    return classes[attribute]


def _module_at(file: Path) -> Any:
    """Its neighbours can be imported by it, as when it is run as a script."""
    sys.path += {str(file.parent)} - set(sys.path)
    known = getattr(sys.modules.get(file.stem), "__file__", None)
    is_free = file.stem not in sys.modules or known == str(file)
    spec = importlib.util.spec_from_file_location(file.stem + "_own" * (not is_free), file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def wrap(code: type, schema: Schema, encoder: Any = None, **settings: Any) -> Model:
    if issubclass(code, Model):
        return code(schema, **settings, encoder=encoder)
    if not issubclass(code, nn.Module) and not hasattr(code, "get_params"):
        raise InputError(f"{code.__name__} is no torch.nn.Module, and no scikit-learn estimator.")
    model = (Network if issubclass(code, nn.Module) else ScikitLearn)(
        schema, code, settings, encoder
    )
    model.hparams = settings | {"encoder": encoder}
    return model


def _construct(code: type, *sizes: int, **settings: Any) -> Any:
    try:
        inspect.signature(code, annotation_format=Format.FORWARDREF).bind(*sizes, **settings)
    except TypeError as error:
        form = f"{code.__name__}({'inputs, outputs, ' * bool(sizes)}**settings)"
        raise InputError(
            f"{form} cannot be built: {error}. Give settings as model.NAME."
        ) from error
    return code(*sizes, **settings)


class Network(Model):
    """`forward(x, lengths)` takes [case, step, input] and gives [case, step, output]."""

    kinds = ("icu", "event_log", "table", "eeg", "images")

    def __init__(
        self, schema: Schema, code: type, settings: dict[str, Any], encoder: dict[str, Any] | None
    ) -> None:
        super().__init__(schema, encoder)
        self.network = _construct(code, self.encoder.width, self.outcome.width, **settings)
        head = self._try_out()
        self.head_pattern = rf"^(outcome|{re.escape(head)}\.)"
        self.latent_layer = f"{head}:input"

    @property
    def code(self) -> type:
        return type(self.network)

    def forward_features(self, projected: Tensor, lengths: Tensor) -> Tensor:
        scores: Tensor = self.network(projected, lengths)
        return scores

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.outcome(states))

    @torch.no_grad()
    def _try_out(self) -> str:
        """Refuse a network that reads padding or later hours, and name its last layer."""
        name, ran = type(self.network).__name__, ["network"]
        x, lengths = self.encoder.example()
        with noting_layers(self, ran):
            whole = self.network.eval()(x, lengths)
        shape = (len(x), x.shape[1], self.outcome.width)
        if not isinstance(whole, Tensor) or whole.shape != shape:
            found = list(whole.shape) if isinstance(whole, Tensor) else type(whole).__name__
            raise InputError(
                f"{name} must give [case, step, outputs]: {list(shape)} for a batch of "
                f"{list(x.shape)}, and not {found}."
            )
        self.check_clock()
        self.network.train()
        return ran[-1]

    @torch.no_grad()
    def check_clock(self) -> None:
        if not self.task.steps:
            return
        x, lengths = self.encoder.example()
        cut, name = x.shape[1] // 2, type(self.network).__name__
        alone = self.task.at_labels(self.network(x[:, :cut], lengths * 0 + cut), lengths * 0 + cut)
        # One long case keeps the padded length, for a network that packs its sequences.
        ragged = lengths.new_tensor([x.shape[1], cut])
        padded = self.task.at_labels(self.network(x, ragged), ragged)[1, :cut]
        if self.task.when and not _same(self.network(x, lengths)[:, :cut], alone):
            raise InputError(
                f"{name} reads later hours or the stay's length, so its scores would be false. "
                "Give attention a causal mask, and pool and convolve over earlier steps alone."
            )
        if not _same(padded, alone[1]):
            raise InputError(
                f"{name} reads the padding, so a case's prediction would depend on its batch. "
                "Mask the steps from `lengths` on."
            )

    def on_fit_end(self, batches: Callable[[], Iterable[Batch]], ids: Sequence[str]) -> None:
        """A path to later hours may have started at zero, and grown in training."""
        self.check_clock()


def _same(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-3, atol=1e-4 * float(first.abs().max()))


class ScikitLearn(Estimator):
    """Stored by skops, which unlike pickle rebuilds only the types that it is told to trust."""

    stored: Tensor

    def __init__(
        self, schema: Schema, code: type, settings: dict[str, Any], encoder: dict[str, Any] | None
    ) -> None:
        self.estimator = _construct(code, **settings)
        super().__init__(schema, encoder)
        self.classifies = self.task.target_type == "classes"
        gives_scores = any(
            hasattr(self.estimator, way) for way in ("predict_proba", "decision_function")
        )
        if gives_scores != self.classifies:
            needed = "classifier that gives scores" if self.classifies else "regressor"
            raise InputError(
                f"{code.__name__} is no {needed}, as this outcome needs. Choose another."
            )
        self.register_buffer("stored", torch.zeros(0, dtype=torch.uint8))
        take_saved_shapes(self, "stored")
        self.register_load_state_dict_post_hook(ScikitLearn._restore)

    @property
    def code(self) -> type:
        return type(self.estimator)

    @property
    def max_rows(self) -> int | None:
        return MOST_HOURS if self.task.when else None

    def fit_rows(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        import skops.io

        if self.estimator.get_params().get("random_state", 0) is None:
            self.estimator.set_params(random_state=seed)
        try:
            self.estimator.fit(rows, self.outcome.plain(labels))
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.name} cannot be fitted: {error}") from error
        self.stored = torch.frombuffer(bytearray(skops.io.dumps(self.estimator)), dtype=torch.uint8)
        return self.estimator

    def _restore(self, _: object) -> None:
        import skops.io

        content, code = self.stored.numpy(force=True).tobytes(), type(self.estimator)
        packages = {"sklearn", "scipy", code.__module__.partition(".")[0], *PLAIN_TYPES}
        needed = skops.io.get_untrusted_types(data=content)
        for name in needed:
            module, _, attribute = name.rpartition(".")
            # Only what the named class has imported already can be trusted, and no function.
            found = getattr(sys.modules.get(module), attribute, None)
            if module.partition(".")[0] not in packages or not isinstance(found, type):
                raise InputError(f"The stored {self.name} holds a '{name}', which is not trusted.")
        self.estimator = skops.io.loads(content, trusted=needed)

    def scores(self, channels: Tensor) -> Tensor:
        rows = channels.flatten(0, -2).numpy(force=True)
        if not self.classifies:
            scores = torch.tensor(self.estimator.predict(rows))
        elif hasattr(self.estimator, "decision_function"):
            scores = torch.tensor(self.estimator.decision_function(rows))
        else:
            shares = torch.tensor(self.estimator.predict_proba(rows))
            scores = self.outcome.from_votes(shares[:, -self.outcome.width :])
        return scores.to(channels).view(*channels.shape[:-1], self.outcome.width)
