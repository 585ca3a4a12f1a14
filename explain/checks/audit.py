"""Run the checks on a batch of attributions, giving a row for each case and check."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations

import numpy as np
import torch
from torch import Tensor

from explain.checks import faithfulness as checks
from explain.players.base import Attribution, Contrast

type Check = tuple[str, str, str, float]
"""method, part, check, value"""


def audit(
    contrasts: Sequence[Contrast],
    found: Mapping[str, Sequence[Attribution]],
    case: int,
    case_id: str,
    seed: int,
) -> Iterator[Check]:
    # Seeding by id gives a case the same random rankings in any batch and on any rank.
    rng = np.random.default_rng([seed, zlib.crc32(case_id.encode())])
    for name, parts in found.items():
        totals = [float(part.total[case]) for part in parts if part.total is not None]
        if totals:
            error = sum(float(part.features[case].sum()) for part in parts) - sum(totals)
            size = max(abs(sum(totals)), checks.SMALLEST_TOTAL)
            yield name, "value", "completeness_error", abs(error) / size
        for check, values in parts[0].quality.items():
            yield name, "value", check, float(values[case])
        yield from ((name, *row) for row in contrasts[0].own_checks(case, parts[0]))
    for k, contrast in enumerate(contrasts):
        scores = {name: parts[k].features[case] for name, parts in found.items()}
        players = contrast.players[case]
        yield from _against_random(contrast, case, contrast.aspect, players, scores, rng)
        for first, second in permutations(scores, 2):
            agreement = correlation(scores[first], scores[second], players)
            yield first, contrast.aspect, f"agreement:{second}", agreement
    stepwise = {name: _by_step(parts[0], case) for name, parts in found.items()}
    scores = {name: amounts for name, amounts in stepwise.items() if amounts is not None}
    first_part = contrasts[0]
    yield from _against_random(
        first_part, case, first_part.steps_are, first_part.step_players[case], scores, rng
    )


def correlation(first: Tensor, second: Tensor, players: Tensor) -> float:
    return checks.rank_correlation(first[players].cpu().numpy(), second[players].cpu().numpy())


def _by_step(found: Attribution, case: int) -> Tensor | None:
    if found.steps is not None:
        return found.steps[case]
    return None if found.cells is None else found.cells[case].sum(1)


def _against_random(
    contrast: Contrast,
    case: int,
    part: str,
    players: Tensor,
    scores: Mapping[str, Tensor],
    rng: np.random.Generator,
) -> Iterator[Check]:
    if not scores or players.sum() < 2:
        return
    own = torch.stack(list(scores.values()))
    random = own.new_zeros((checks.RANDOM_RANKINGS, len(players)))
    random[:, players] = own.new_tensor(rng.random((len(random), int(players.sum()))))
    evaluate = partial(
        contrast.keeping_steps if part == contrast.steps_are else contrast.keeping, case
    )
    whole = float(contrast.ends[case, 1])
    results = checks.faithfulness(evaluate, whole, players, torch.cat([own, random]))
    chance = results[len(own) :].mean(0)
    for name, result in zip(scores, results, strict=False):
        for i, check in enumerate(("comprehensiveness", "sufficiency")):
            yield name, part, check, float(result[i])
            yield name, part, f"random_{check}", float(chance[i])
