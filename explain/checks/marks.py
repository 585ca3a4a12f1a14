"""How well an explanation agrees with an expert's mark, beside what chance would give."""

from torch import Tensor

MEASURES = {
    "inside": "Share of relevance inside the mark",
    "pointing": "Peak inside the mark",
    "overlap": "Overlap with the mark",
}
TRAINING = {
    True: "The model was trained to look inside the marks of its training cases.",
    False: "Training did not use any marks to show the model where to look.",
}


def agreement(evidence: Tensor, marked: Tensor) -> dict[str, float]:
    """Of two [row, column] maps. A mark on nothing, or on nearly everything, tells nothing.

    `overlap` is the intersection over union with as many of the highest cells as the mark has.
    Cells that tie share their rank, so a flat map scores exactly the chance level.
    """
    size, area = int(marked.sum()), float(marked.float().mean())
    if not 0 < area < 0.99:
        return {}

    def hits(count: int) -> float:
        last = evidence.flatten().topk(count).values[-1]
        above = evidence > last
        tied = marked[evidence == last].float().mean()
        return float(marked[above].sum() + tied * (count - above.sum()))

    positive, shared = evidence.clamp(min=0), hits(size)
    found = {
        "inside": float((positive[marked].sum() / positive.sum()).nan_to_num(area)),
        "pointing": hits(1),
        "overlap": shared / (2 * size - shared),
    }
    chance = {"inside": area, "pointing": area, "overlap": area / (2 - area)}
    return found | {f"chance_{name}": value for name, value in chance.items()}
