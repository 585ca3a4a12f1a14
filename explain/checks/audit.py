"""Run the checks on a batch of attributions, giving a row for each case and check."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations

import numpy as np
import torch
from torch import Tensor

from explain.attribution import Attribution
from explain.checks import faithfulness as checks
from explain.players.base import Players

type Check = tuple[str, str, str, float]
"""method, part, check, value"""


def audit(
    parts: Sequence[Players],
    found: Mapping[str, Sequence[Attribution]],
    case: int,
    case_id: str,
    seed: int,
) -> Iterator[Check]:
    # Seeding by id gives a case the same random rankings in any batch and on any rank.
    rng = np.random.default_rng([seed, zlib.crc32(case_id.encode())])
    for name, own in found.items():
        totals = [float(part.total[case]) for part in own if part.total is not None]
        if totals:
            error = sum(float(part.features[case].sum()) for part in own) - sum(totals)
            size = max(
                abs(sum(totals)),
                checks.SMALLEST_TOTAL * max(1, float(parts[0].ends[case].abs().max())),
            )
            yield name, "value", "completeness_error", abs(error) / size
        for check, values in own[0].quality.items():
            yield name, "value", check, float(values[case])
        yield from ((name, *row) for row in parts[0].own_checks(case, own[0]))
    for k, players in enumerate(parts):
        scores = {name: own[k].features[case] for name, own in found.items()}
        active = players.active[case]
        yield from _against_random(players, case, players.aspect, active, scores, rng)
        for first, second in permutations(scores, 2):
            agreement = correlation(scores[first], scores[second], active)
            yield first, players.aspect, f"agreement:{second}", agreement
    stepwise = {name: _by_step(own[0], case) for name, own in found.items()}
    scores = {name: amounts for name, amounts in stepwise.items() if amounts is not None}
    first_part = parts[0]
    yield from _against_random(
        first_part, case, first_part.steps_are, first_part.active_steps[case], scores, rng
    )


def correlation(first: Tensor, second: Tensor, active: Tensor) -> float:
    return checks.rank_correlation(first[active].cpu().numpy(), second[active].cpu().numpy())


def _by_step(found: Attribution, case: int) -> Tensor | None:
    if found.steps is not None:
        return found.steps[case]
    return None if found.cells is None else found.cells[case].sum(1)


def _against_random(
    players: Players,
    case: int,
    part: str,
    active: Tensor,
    scores: Mapping[str, Tensor],
    rng: np.random.Generator,
) -> Iterator[Check]:
    if not scores or active.sum() < 2:
        return
    own = torch.stack(list(scores.values()))
    random = own.new_zeros((players.random_rankings, len(active)))
    random[:, active] = own.new_tensor(rng.random((len(random), int(active.sum()))))
    evaluate = partial(
        players.keeping_steps if part == players.steps_are else players.keeping, case
    )
    whole = float(players.ends[case, 1])
    results = checks.faithfulness(evaluate, whole, active, torch.cat([own, random]))
    chance = results[len(own) :].mean(0)
    for name, result in zip(scores, results, strict=False):
        for i, check in enumerate(("comprehensiveness", "sufficiency")):
            yield name, part, check, float(result[i])
            yield name, part, f"random_{check}", float(chance[i])
