"""The nuclei of a run: how many there are of each size, and what becomes of the largest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.clusters.criterion import SolidBonds
from insitu.clusters.kernels import NONE
from insitu.compute.ranks import Ranks
from insitu.monitor import Reading
from insitu.monitors.sample import Sample
from insitu.runlog import layout

_WITNESSES = 64  # sites of the largest nucleus, by which it is known again
_DECIMALS = 4


Census = tuple[NDArray[np.int32], dict[str, Any]]
"""Each site's cluster, numbered from the largest, or -1; and a line of `nuclei.jsonl`, if any."""


class NucleusTracker:
    """The monitor that follows the largest cluster from sample to sample.

    Args:
        count: what makes a site solid. By default it is the model's crystals.
    """

    def __init__(self, count: SolidBonds | None) -> None:
        self._count, self.columns = count, (layout.NUCLEUS,) if count else ()
        self._witnesses: NDArray | None = np.empty(0, np.int64)  # None while it is all the solid

    def measure(self, frame: Sample, ranks: Ranks) -> Reading:
        ids, record = self._census(frame, ranks)
        return Reading(
            dict.fromkeys(self.columns, max(record.get("sizes", [0]))),
            per_site={layout.CLUSTER: ids},
            curves={layout.NUCLEI: record} if record else {},
        )

    def _census(self, sample: Sample, ranks: Ranks) -> Census:
        clusters = sample.clusters(self._count) if self._count else sample.nuclei
        if clusters is None:
            return self._without_nuclei(sample)
        rows = np.flatnonzero(clusters.ids != NONE)
        ids, is_largest = sample.sites.frame.ids[rows], clusters.ids[rows] == 0
        follows = self._witnesses is None
        if self._witnesses is not None:
            found = is_largest[np.isin(ids, self._witnesses)]
            inside, solid = ranks.total(np.array([found.sum(), len(found)]))
            follows = bool(sample.identified and 0 < solid <= 2 * inside)
        stride = max(clusters.largest // _WITNESSES, 1)
        self._witnesses = np.concatenate(ranks.from_all(ids[is_largest][::stride]))
        if not len(clusters):
            return clusters.ids, {}
        sizes, counts = np.unique(clusters.sizes, return_counts=True)
        largest = {name: values.item() for name, values in clusters.columns(slice(1)).items()}
        return clusters.ids, _record(largest, follows, sizes.tolist(), counts.tolist())

    def _without_nuclei(self, sample: Sample) -> Census:
        """There is no crystal, or a single one that holds most sites."""
        size, model = sample.largest_clusters[-1], sample.classifier
        follows = self._witnesses is None or len(self._witnesses) > 0
        self._witnesses = None if size else np.empty(0, np.int64)
        is_crystal = np.array([label in model.crystals for label in model.labels])
        ids = np.where(is_crystal, 0, NONE).astype(np.int32).take(sample.codes)
        if not size:
            return ids, {}
        shares = (sample.counts.sum(axis=0) * is_crystal / size).tolist()
        largest = {"size": size, **dict(zip(model.labels, shares, strict=True))}
        return ids, _record(largest, follows, [size], [1])


def _record(largest: dict[str, Any], follows: bool, sizes: list, counts: list) -> dict[str, Any]:
    """NaN is left out, since JSON cannot hold it."""
    known = {
        name: round(value, _DECIMALS) if isinstance(value, float) else value
        for name, value in largest.items()
        if value == value
    }
    return {"largest": known, "follows": follows, "sizes": sizes, "counts": counts}
