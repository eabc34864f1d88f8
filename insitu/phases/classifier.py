"""`Classifier`: from a frame to the phase of each site."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu.clusters.choice import Members, Verdict, find_clusters
from insitu.clusters.connected import Clusters
from insitu.compute.ranks import ALONE, Ranks
from insitu.compute.workspace import Array, Workspace, borrowed_workspace
from insitu.errors import InputError, listing
from insitu.frame import Frame
from insitu.names import UNKNOWN, shares
from insitu.phases import melt, order
from insitu.phases.device import Device, DeviceName, label_misfits, shared_device, wants_gpu
from insitu.phases.model import HEADER, Model
from insitu.phases.network import label_sites
from insitu.structure.species import SiteSelector, Species, count_labels
from insitu.structure.tessellation import Tessellation, tessellate

SHIPPED = {
    "csw": "CSW water and its mixtures with alcohols",
    "crystals": "common crystals and the liquid of any element or alloy",
    "order": "solid or liquid in any mixture",
}

EARLIER_DIGESTS = {
    "csw": ("a241e6ab5215b3da",),
    "crystals": ("b7cddde197d81578",),
    "order": ("order-0.55-0.5",),
}
"""Of the shipped models in earlier releases, whose logs the present ones continue."""

FOREIGN_SHARE = 0.5
"""Of unknown sites, beyond which a model is not for this system. If it is a model of one material,
the other sites fit it by chance, and are unknown too."""

_SUSPECT_SHARE = 0.05  # unknown sites for each molten one, beyond which a melt is checked
_OF_ONE_MATERIAL = ("csw",)
_SURFACE_LAYERS = 3  # that the averages of the descriptors reach into
_LEAST_BULK = 0.25  # of the sites with closed cells
_SHIPPED_FOLDER = Path(__file__).parent / "models"
_NO_LOGITS = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class Classification:
    """The phase of each site, in the frame's order.

    Attributes:
        phases: the model's phases.
        codes: for each site an index into `phases`, or `len(phases)` for unknown.
        rows: each site's row in the frame.
        populations: the fraction of sites in each phase, and that are "unknown".
        populations_by_species: the same fractions among the sites of each species.
    """

    phases: tuple[str, ...]
    codes: NDArray[np.int8]
    rows: NDArray[np.int64]
    populations: dict[str, float]
    _logits: Array
    populations_by_species: dict[str, dict[str, float]] = field(default_factory=dict)
    _source: "tuple[Frame, Classifier, Ranks] | None" = field(default=None, compare=False)

    def clusters(self, of: Members = None, *, grains: bool = False) -> Clusters:
        """The clusters of bonded sites, as `Sample.clusters` gives them. All ranks call it.

        Example:
            >>> frame = insitu.Frame.of(ase.build.bulk("Cu").repeat(4))
            >>> insitu.Classifier.load("crystals").classify(frame).clusters().largest
            64
        """
        if self._source is None:
            raise InputError("this classification has lost its frame: classify that again")
        sites, model, ranks = self._source
        verdict = Verdict(model.labels, model.crystals, self.codes)
        with borrowed_workspace(ranks.default_threads) as workspace:
            bonds = partial(tessellate, sites, workspace, ranks, bridge_vacuum=model.bridges_vacuum)
            return find_clusters(of, grains, sites, verdict, bonds, workspace, ranks)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": None}

    @cached_property
    def labels(self) -> NDArray[np.str_]:
        """The name of each site's phase, or "unknown"."""
        return np.array([*self.phases, UNKNOWN]).take(self.codes)

    @cached_property
    def logits(self) -> NDArray[np.float32]:
        """(n_sites, n_phases), the network's output. It comes from a GPU only when it is read."""
        return self._logits if isinstance(self._logits, np.ndarray) else self._logits.get()

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        """(n_sites, n_phases). For an unknown site they only rank phases of which none fits."""
        weights = np.exp(self.logits - self.logits.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def __repr__(self) -> str:
        return f"<Classification of {len(self.codes)} sites: {shares(self.populations)}>"


class Classifier:
    """Tells the phase of each site. `Classifier.load` and `insitu.train` make one.

    A small neural network reads each site's bond order (see `describe`), after Hernandes, Marques
    and Bordin (2021). The model "order" has no network: it looks for copies of each site's
    surroundings nearby.

    Attributes:
        name: the model's name.
        phases: the phases that it knows.
        crystals: those of them that are crystals.
        species: the species that it knows. With none, it takes any.
        digest: a hash of the model.
        card: what it was trained on, how well it does, and its limits, in Markdown.
    """

    def __init__(self, model: Model, *, unknown: bool = True) -> None:
        header = model.header
        self.name, self.phases, self.crystals = header.name, header.phases, header.crystals
        self.species, self.card = header.species, model.card
        self.digest = model.digest + ("" if unknown else "-no-unknown")
        self.model, self.bridges_vacuum = model, model.describer.bridges_vacuum
        self._network = model.network(unknown=unknown)

    @staticmethod
    def load(model: "str | PathLike[str] | Classifier", *, unknown: bool = True) -> "Classifier":
        """Load "csw", "crystals", "order", or a folder that `insitu train` wrote.

        Args:
            model: that name or folder. A `Classifier` is returned as it is.
            unknown: whether a site that is unlike all training data gets no phase.

        Example:
            >>> insitu.Classifier.load("order").labels
            ('solid', 'liquid', 'unknown')
        """
        if isinstance(model, Classifier):
            return model
        if not isinstance(model, str | PathLike):
            raise InputError(f"model must be a name, a path or a Classifier, not {model!r}")
        name = model.lower() if isinstance(model, str) else None
        if name == "order":
            return _CopyFinder()
        folder = _SHIPPED_FOLDER / name if name in SHIPPED else Path(model).expanduser()
        if folder.name == HEADER:
            folder = folder.parent
        if not (folder / HEADER).is_file():
            raise InputError(
                f"there is no model {str(model)!r}: choose from {listing(SHIPPED)}, "
                f"or give a folder from `insitu train`, which holds {HEADER}"
            )
        return Classifier(Model.load(folder), unknown=unknown)

    def __repr__(self) -> str:
        return f"<Classifier {self.name!r}: {listing(self.phases)}>"

    @property
    def labels(self) -> tuple[str, ...]:
        """What the codes stand for: the phases, then "unknown"."""
        return *self.phases, UNKNOWN

    def classify(
        self,
        frame: Frame,
        species: Species | None = None,
        *,
        threads: int | None = None,
        communicator: Any = None,
        device: DeviceName | None = None,
    ) -> Classification:
        """Classify the sites of a frame.

        Args:
            frame: the particles.
            species: the particle types of each species. Other types are not sites.
            threads: by default, the cores that the process may use.
            communicator: of mpi4py. Each rank passes its own particles and gets their labels, and
                the populations of the whole system.
            device: "cpu" or "gpu". By default it is where the frame's positions are. If the GPU
                cannot be used, the processor is, and a warning says why.

        Example:
            >>> frame = insitu.Frame.of(ase.build.bulk("Fe").repeat(4))
            >>> result = insitu.Classifier.load("crystals").classify(frame)
            >>> print(result.labels[0], result.populations["bcc"])
            bcc 1.0
        """
        ranks = Ranks(communicator)
        is_gpu = wants_gpu(device, not isinstance(frame.held, np.ndarray))
        selector = SiteSelector(species, self.species, frame, ranks)
        sites = selector.select(frame, ranks)

        def cells_in(workspace: Workspace, ranks: Ranks) -> Tessellation:
            return tessellate(sites.frame, workspace, ranks, bridge_vacuum=self.bridges_vacuum)

        with (
            borrowed_workspace(threads or ranks.default_threads) as processor,
            shared_device(is_gpu, ranks) as chosen,
        ):
            codes, logits = self.label_on(
                chosen, cells_in, sites.kinds, processor, ranks, keep_logits=True
            )
        counts = ranks.total(
            count_labels(sites.kinds, codes, len(selector.names), len(self.labels))
        )
        populations, *parts = (
            dict(zip(self.labels, (row / max(row.sum(), 1)).tolist(), strict=True))
            for row in (counts.sum(axis=0), *counts)
        )
        by_species = dict(zip(selector.names, parts, strict=True))
        results = self.phases, codes, sites.rows, populations, logits, by_species
        return Classification(*results, (sites.frame, self, ranks))

    def label_on(
        self,
        device: Device,
        cells_in: Callable[[Workspace, Ranks], Tessellation],
        kinds: NDArray,
        processor: Workspace,
        ranks: Ranks,
        *,
        keep_logits: bool = False,
    ) -> tuple[NDArray[np.int8], Array]:
        """The codes and logits in the frame's order, from a GPU for as long as it is sound."""

        def work(workspace: Workspace, ranks: Ranks) -> tuple[NDArray[np.int8], Array]:
            logits = workspace.fresh((len(kinds), len(self.phases))) if keep_logits else _NO_LOGITS
            cells = cells_in(workspace, ranks)
            return cells.in_frame_order(self.label(cells, kinds, workspace, ranks, logits)), logits

        name = f"labels of {self.name!r}"
        return device.run(name, work, lambda a, b: label_misfits(a[0], b[0]), processor, ranks)

    def label(
        self,
        tessellation: Tessellation,
        kinds: NDArray,
        workspace: Workspace,
        ranks: Ranks = ALONE,
        logits: Array = _NO_LOGITS,
    ) -> NDArray[np.int8]:
        """The code of each owned slot. `kinds` and `logits` are in the frame's order."""
        features = self.model.describer.features(tessellation, kinds, workspace, ranks)
        by_slot = label_sites(self._network, features, tessellation.site, logits, workspace)
        codes = workspace.fetch(by_slot)
        if self.name in _OF_ONE_MATERIAL and self._is_foreign(tessellation, codes, ranks):
            codes[:] = len(self.phases)
        if self.model.header.melt:
            codes[self._false_melt(tessellation, codes, workspace, ranks)] = len(self.phases)
        return codes

    def _is_foreign(self, tessellation: Tessellation, codes: NDArray, ranks: Ranks) -> bool:
        """Whether most of the bulk is unknown. Vapour and the layers at a surface always are."""
        known, sites = ranks.total(
            np.array([np.count_nonzero(codes < len(self.phases)), len(codes)])
        )
        if known >= (1 - FOREIGN_SHARE) * sites:
            return False
        is_open = np.isinf(tessellation.workspace.fetch(tessellation.cells.volume))
        exposed = ranks.total(np.array([np.count_nonzero(is_open)]))[0]
        bulk = max(sites - _SURFACE_LAYERS * exposed, _LEAST_BULK * (sites - exposed))
        return known < (1 - FOREIGN_SHARE) * bulk

    def _false_melt(
        self, tessellation: Tessellation, codes: NDArray, workspace: Workspace, ranks: Ranks
    ) -> NDArray[np.bool_]:
        """Defects of known crystals, and hot foreign crystals, which partly pass for the melt."""
        is_crystal = np.isin(self.labels, self.crystals).take(codes)
        is_molten = codes == self.labels.index(self.model.header.melt)
        is_false = melt.defects(tessellation, is_crystal, is_molten, workspace, ranks)
        left = [
            np.count_nonzero(each) for each in (is_molten ^ is_false, codes == len(self.phases))
        ]
        molten, unknown = ranks.total(np.array(left))
        if 0 < _SUSPECT_SHARE * molten < unknown:
            is_solid = order.likeness(tessellation, workspace, ranks) > order.LEAST_LIKENESS
            is_false |= (
                is_molten & is_solid & melt.deep_in_disorder(tessellation, is_crystal, workspace)
            )
        return is_false


class _CopyFinder(Classifier):
    def __init__(self) -> None:
        self.name, self.phases, self.crystals = "order", order.PHASES, order.PHASES[:1]
        self.species, self.card = (), order.__doc__ or ""
        self.digest, self.bridges_vacuum = order.DIGEST, False

    def label(
        self,
        tessellation: Tessellation,
        kinds: NDArray,
        workspace: Workspace,
        ranks: Ranks = ALONE,
        logits: Array = _NO_LOGITS,
    ) -> NDArray[np.int8]:
        return order.label(tessellation, workspace, ranks, logits)
