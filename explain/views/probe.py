"""A two-dimensional view of a layer: how true it is, its clusters, and who lies near whom."""

from collections import Counter
from typing import Any

import numpy as np

from datamodules.core.batch import Batch
from datamodules.core.schema import Schema

NEIGHBOURS = 5
SHARED_TRAITS = 5


def trustworthiness(points: np.ndarray, view: np.ndarray) -> float:
    """1 if each point's neighbours in the view are its neighbours in the layer."""
    from sklearn import manifold

    neighbours = max(1, min(2 * NEIGHBOURS, (len(points) - 1) // 2))
    return float(manifold.trustworthiness(points, view, n_neighbors=neighbours))


def clusters(view: np.ndarray, fewest: int, seed: int) -> np.ndarray:
    """k-means, with the k from `fewest` to five more that has the best silhouette."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    counts = range(fewest, min(fewest + 6, len(np.unique(view, axis=0))))
    found = [KMeans(k, n_init=3, random_state=seed).fit_predict(view) for k in counts]
    return max(found, key=lambda own: silhouette_score(view, own), default=np.zeros(len(view), int))


def traits(schema: Schema, batch: Batch) -> list[set[str]]:
    """For each case, its static conditions and the values of its first categorical series."""
    found: list[set[str]] = [set() for _ in range(len(batch))]
    for own, static, series in zip(found, batch.static.tolist(), batch.series, strict=True):
        for feature, value in zip(schema.static, static, strict=True):
            known = value >= 0 if feature.categories is not None else not np.isnan(value)
            if known and value != feature.default:
                own.add(f"{feature.label} {feature.condition(feature.bin_of(value))}")
        if schema.series and (names := schema.series[0].categories):
            own.update(f"“{names[int(code)]}”" for code in series[:, 0].tolist() if code >= 0)
    return found


def neighbours(
    place: np.ndarray,
    own: set[str],
    places: np.ndarray,
    theirs: list[set[str]],
    overall: Counter[str],
) -> dict[str, Any]:
    """A case's nearest cases, and its traits that are far commoner among them than overall."""
    nearest = np.argsort(np.linalg.norm(places - place, axis=1), kind="stable")[:NEIGHBOURS]
    near = Counter(trait for i in nearest for trait in theirs[i] & own)
    shares = [
        (t, count / len(nearest), overall[t] / len(theirs)) for t, count in sorted(near.items())
    ]
    telling = sorted((s for s in shares if s[1] > max(0.5, s[2])), key=lambda s: s[2] - s[1])
    keys = ("trait", "among_neighbours", "overall")
    shared = [dict(zip(keys, each, strict=True)) for each in telling[:SHARED_TRAITS]]
    return {"nearest": nearest.tolist(), "shared": shared}
