"""Any of Captum's attribution classes, on our players and baselines, and with our checks.

One that takes a `feature_mask` is given the players to switch on and off. Any other is given the
embedded inputs, as steps from the baseline. If it promises to add up, it is held to that.
"""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, cast

import numpy as np
import torch
from captum.attr import Attribution as CaptumAttribution
from torch import Tensor, nn

from datamodules.core.errors import InputError
from explain.attribution import Attribution
from explain.checks.faithfulness import SMALLEST_TOTAL
from explain.forward import ForwardFunc
from explain.methods.base import Method, explaining
from explain.players.base import Players
from explain.question import Question
from zoo.core.model import Model

TOLERANCE = 0.1
"""Of the sum of the attributions' errors, as a share of the sum of what they should add up to."""
DEFAULTS = {
    "abs": False,
    "n_samples": 256,
    "perturbations_per_eval": 64,
    "internal_batch_size": 128,
}
"""Captum's own drop the sign, and sample too little for the attributions to add up."""


class FromBaseline(nn.Module):
    """A module, since some of the methods hook the layers that they find in one."""

    def __init__(self, forward: ForwardFunc, absent: Tensor, case: Tensor) -> None:
        super().__init__()
        self.model, self.explained, self.absent, self.case = forward.model, forward, absent, case

    def forward(self, steps: Tensor) -> Tensor:
        cases = self.case.expand(len(steps))
        lengths = torch.full_like(cases, steps.shape[1])
        return self.explained(self.absent + steps, lengths, cases)[:, None]


class Captum(Method):
    def __init__(self, code: str | type, **settings: Any) -> None:
        """`settings` go to the class's `attribute`."""
        try:
            self.code: Any = code if isinstance(code, type) else resolve_name(code)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"Captum has no '{code}'. Name one as captum.attr.DeepLift."
            ) from error
        if CaptumAttribution not in getattr(self.code, "__mro__", ()):
            raise InputError(f"'{code}' is no attribution class of Captum.")
        self.name = self.code.__name__
        self.takes = inspect.signature(cast(Any, self.code).attribute).parameters
        self.settings = {k: v for k, v in DEFAULTS.items() if k in self.takes} | settings
        self.perturbs = "feature_mask" in self.takes

    def is_sampled(self, model: Model) -> bool:
        return "n_samples" in self.takes

    def refusal(self, model: Model, question: Question) -> str | None:
        wanted = [*inspect.signature(self.code).parameters.values()][1:] + [*self.takes.values()][
            2:
        ]
        for each in wanted:
            is_free = each.default is not each.empty or each.kind is each.VAR_KEYWORD
            if not is_free and each.name not in ("baselines", *self.settings):
                return f"it needs a '{each.name}', which is not about the players"
        if self.perturbs:
            return None if "baselines" in self.takes else "it takes no baseline"
        if not model.differentiable:
            return "it has no gradients"
        with explaining(model):
            channels, lengths = model.encoder.example()
            target = model.outcome.explained(model.forward_last(channels, lengths).logits)
            forward = ForwardFunc(model, target, linked=True)
            try:
                self._slopes(forward, 3 * channels, 0 * channels, lengths)
            except (InputError, TypeError, RuntimeError) as error:
                return " ".join(str(error).split()[:30]).rstrip(".")
        return None

    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        results = []
        for players in parts:
            if self.perturbs:
                results.append(self._by_players(players, seed))
                continue
            forward, ends = replace(players.forward, linked=True), (players.present, players.absent)
            try:
                slopes, total = self._slopes(forward, *ends, players.lengths, seed)
            except InputError as error:
                raise InputError(f"'{self.name}' cannot explain this model: {error}.") from error
            scale = "relevance" if total is None else forward.scale
            results.append(replace(players.from_slopes(slopes, scale), total=total))
        return results

    def _by_players(self, players: Players, seed: int) -> Attribution:
        values = players.ends.new_zeros(players.active.shape)

        def play(case: int, switches: Tensor) -> Tensor:
            keep = players.active[case].repeat(len(switches), 1)
            keep[:, players.active[case]] = switches > 0.5
            return players.keeping(case, keep)

        for case, active in enumerate(players.active):
            if active.sum() > 1:
                ones = values.new_ones((1, int(active.sum())))
                with _seeded(seed):
                    found = self.code(partial(play, case)).attribute(
                        ones, 0 * ones, **self.settings
                    )
                values[case, active] = found[0].to(values)
            else:
                values[case, active] = players.ends[case].diff()
        return Attribution(values, players.forward.scale)

    def _slopes(
        self, forward: ForwardFunc, present: Tensor, absent: Tensor, lengths: Tensor, seed: int = 0
    ) -> tuple[Tensor, Tensor | None]:
        """Attributions for each unit of a channel, and what they add up to if that is promised."""
        slopes, cases = torch.zeros_like(present), torch.arange(len(present), device=present.device)
        for case, length in enumerate(lengths.tolist()):
            steps = (present - absent)[[case], :length].requires_grad_()
            method = self.code(FromBaseline(forward, absent[[case], :length], cases[case]))
            given = {"target": 0} | self.settings
            if "baselines" in self.takes:
                # A method that needs baselines averages over several.
                several = self.takes["baselines"].default is inspect.Parameter.empty
                given["baselines"] = steps.new_zeros((1 + several, *steps.shape[1:]))
            with torch.enable_grad(), _seeded(seed), warnings.catch_warnings(action="ignore"):
                found = method.attribute(steps, **given).detach().to(slopes)
            if method.multiplies_by_inputs:
                found = (found / steps.detach()).nan_to_num(0, 0, 0)
            slopes[case, :length] = found[0]
        if not method.has_convergence_delta():
            return slopes, None
        total = forward(present, lengths, cases) - forward(absent, lengths, cases)
        error = ((slopes * (present - absent)).sum((1, 2)) - total).abs().sum() / total.abs().sum()
        if error > TOLERANCE and total.abs().sum() > SMALLEST_TOTAL:
            raise InputError(f"its attributions miss what they must add up to by {error:.0%}")
        return slopes, total


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Captum draws from the global generators of torch and NumPy."""
    state = np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            np.random.set_state(state)  # noqa: NPY002
