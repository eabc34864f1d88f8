"""`Sample`: a frame whose bonds, descriptors and labels are computed when first asked for."""

import copy
import math
import weakref
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from insitu.clusters.choice import Members, Verdict, find_clusters
from insitu.clusters.connected import Clusters
from insitu.clusters.criterion import SolidBonds
from insitu.compute.ranks import ALONE, Ranks
from insitu.compute.workspace import Workspace
from insitu.errors import InputError
from insitu.frame import Frame
from insitu.phases.classifier import Classifier
from insitu.phases.device import Device, Result, count_misfits
from insitu.structure.clusters import NO_GROUP, largest_clusters
from insitu.structure.descriptors import Describer, Descriptors
from insitu.structure.neighbours import Neighbours, neighbours_in
from insitu.structure.species import NOT_A_SITE, Sites, SiteSelector, count_labels
from insitu.structure.tessellation import Tessellation, tessellate

Weighting = Literal["equal", "area"]


class Sampler:
    """What the samples of one run share: the model, the species, the ranks and the memory.

    A copy that is sent to another process uses the processor.

    Attributes:
        nuclei: the setting of `attach`.
        count: the standard count that the run follows, if any.
    """

    def __init__(
        self,
        classifier: Classifier | None,
        selector: SiteSelector,
        ranks: Ranks = ALONE,
        threads: int | None = None,
        device: Device | None = None,
        nuclei: bool | SolidBonds = False,
    ) -> None:
        self.device, self.nuclei = device or Device(), nuclei
        self.count = nuclei if isinstance(nuclei, SolidBonds) else None
        self.classifier, self.selector, self.ranks = classifier, selector, ranks
        self.workspace = Workspace(threads or ranks.default_threads)
        self._holders: weakref.WeakSet[Sample] = weakref.WeakSet()

    def __reduce__(self) -> tuple[type, tuple]:
        threads = self.workspace.threads
        return Sampler, (self.classifier, self.selector, self.ranks, threads, None, self.nuclei)

    @property
    def follows_crystals(self) -> bool:
        """Whether `Sample.nuclei` is followed. A GPU's bonds would cost too much to fetch."""
        has_crystals = bool(self.classifier and self.classifier.crystals)
        return self.nuclei is True and has_crystals and not self.device.is_gpu

    @cached_property
    def alone(self) -> "Sampler":
        """The same for one process that holds the whole system."""
        return Sampler(self.classifier, self.selector, ALONE, self.workspace.threads)

    def tessellate(self, sample: "Sample") -> Tessellation:
        """The workspace holds one sample's cells, so a sample that is kept holds little memory."""
        while self._holders:
            held = vars(self._holders.pop())
            held.pop("tessellation", None), held.pop("_exact", None)
        self._holders.add(sample)
        return self._cells(sample, self.workspace, self.ranks)

    def cells_in(self, sample: "Sample", workspace: Workspace, ranks: Ranks) -> Tessellation:
        """A sample's cells, on the processor or on the GPU."""
        if workspace is self.workspace:
            return sample.tessellation
        if workspace.contents is None or workspace.contents[0]() is not sample:
            workspace.contents = None
            workspace.contents = weakref.ref(sample), self._cells(sample, workspace, ranks)
        return workspace.contents[1]

    def _cells(self, sample: "Sample", workspace: Workspace, ranks: Ranks) -> Tessellation:
        bridge = self.classifier is None or self.classifier.bridges_vacuum
        return tessellate(sample.sites.frame, workspace, ranks, bridge_vacuum=bridge)


class Sample(Frame):
    """A `Frame` that computes what is asked of it, once. Monitors are given one.

    `positions`, `types` and `ids` have a row for each particle. What is computed has one for each
    *site*, in the same order; `rows` says which particles those are. Under MPI a sample holds one
    rank's particles, and all ranks must ask for the same things in the same order.

    Attributes:
        time: the simulated time.
        frame: the particles alone, as a plain `Frame`.

    Example:
        >>> sample = analyzer.measure()
        >>> sample.q(6)[sample.labels == "fcc"].mean()
    """

    def __init__(
        self,
        frame: Frame,
        sampler: Sampler,
        time: float = math.nan,
        known: Mapping[str, Any] | None = None,
    ) -> None:
        self.frame: Frame = frame.frame if isinstance(frame, Sample) else frame
        self.time, self._sampler = time, sampler
        self._orders: dict[Describer, NDArray[np.float32]] = {}
        vars(self).update(vars(self.frame), **known or {})

    def __reduce__(self) -> tuple[Any, tuple]:
        return copy.copy, (self.frame,)  # what is sent or stored is the particles

    @property
    def species(self) -> tuple[str, ...]:
        """The names of the species of sites."""
        return self._sampler.selector.names

    @property
    def classifier(self) -> Classifier:
        """The model that gives the labels."""
        if self._sampler.classifier is None:
            raise InputError("without a model there are no labels")
        return self._sampler.classifier

    @property
    def has_labels(self) -> bool:
        """Whether the run has a model."""
        return self._sampler.classifier is not None

    @cached_property
    def sites(self) -> Sites:
        """The sites as a `frame`, their `rows`, and as `kinds` their indices into `species`."""
        return self._sampler.selector.select(self.frame, self._sampler.ranks)

    @property
    def rows(self) -> NDArray[np.int64]:
        """Each site's row among the particles."""
        return self.sites.rows

    @cached_property
    def tessellation(self) -> Tessellation:
        """The Voronoi cells as the model wants them at surfaces. They are on the processor."""
        return self._sampler.tessellate(self)

    @cached_property
    def _exact(self) -> Tessellation:
        cells, ranks = self.tessellation, self._sampler.ranks
        if not ranks.total(np.array([not cells.is_exact], np.int64))[0]:
            return cells
        return tessellate(cells.sites, cells.workspace.part("exact"), ranks)

    @cached_property
    def codes(self) -> NDArray[np.int8]:
        """Each site's index into `classifier.labels`."""
        sampler = self._sampler
        given = partial(sampler.cells_in, self), self.sites.kinds, sampler.workspace, sampler.ranks
        return self.classifier.label_on(sampler.device, *given)[0]

    def on_device(
        self,
        name: str,
        work: Callable[[Workspace, Ranks], Result],
        misfits: Callable[[Result, Result], tuple[float, float]],
    ) -> Result:
        """Do some work on the run's GPU, or else on the processor. See `Device.run`."""
        sampler = self._sampler
        return sampler.device.run(name, work, misfits, sampler.workspace, sampler.ranks)

    @cached_property
    def labels(self) -> NDArray[np.str_]:
        """The name of each site's phase, or "unknown"."""
        return np.array(self.classifier.labels).take(self.codes)

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """The whole system's sites by species and label. Without a model it has one column."""
        labels = len(self.classifier.labels) if self.has_labels else 1
        codes = self.codes if self.has_labels else np.zeros(len(self.rows), np.int8)
        counts = count_labels(self.sites.kinds, codes, len(self.species), labels)
        return self._sampler.ranks.total(counts)

    @property
    def populations(self) -> dict[str, float]:
        """The fraction of the whole system's sites in each phase, and that are "unknown"."""
        shares = self.counts.sum(axis=0) / self.counts.sum()
        return dict(zip(self.classifier.labels, shares.tolist(), strict=True))

    @cached_property
    def largest_clusters(self) -> list[int]:
        """The sites in the largest cluster of each phase, then of all crystals together."""
        classifier, codes, count = self.classifier, self.codes, len(self.classifier.phases)
        is_crystal = np.array([label in classifier.crystals for label in classifier.labels])
        has_several = np.count_nonzero(self.counts.sum(axis=0)[is_crystal]) > 1

        def measure(workspace: Workspace, ranks: Ranks) -> list[int]:
            cells = self._sampler.cells_in(self, workspace, ranks)
            largest = largest_clusters(cells, codes, count + 1, ranks)[:count]
            crystal = largest[is_crystal[:count]].max(initial=0)
            if has_several:
                groups = np.where(is_crystal, 0, NO_GROUP).astype(np.int8)[codes]
                crystal = largest_clusters(cells, groups, 1, ranks)[0]
            return [*largest.tolist(), int(crystal)]

        return self.on_device("clusters", measure, count_misfits)

    def clusters(self, of: Members = None, *, grains: bool = False) -> Clusters:
        """The clusters of bonded sites, each with its size, centre, shape and phases.

        Args:
            of: a phase, several phases together, or a mask of the sites, all joined by Voronoi
                bonds; or the standard count, as "close-packed", "tetrahedral" or a `SolidBonds`.
                By default it is all the model's crystals together.
            grains: whether to divide a cluster where its orientation changes.

        Example:
            >>> sample.clusters().table.head()
        """
        model, sampler = self._sampler.classifier, self._sampler
        verdict = Verdict(model.labels, model.crystals, self.codes) if model else Verdict()
        given = self.sites.frame, verdict, lambda: self.tessellation
        return find_clusters(of, grains, *given, sampler.workspace, sampler.ranks)

    @cached_property
    def nuclei(self) -> Clusters | None:
        """`clusters()`, or None if there is no crystal, or only one that holds most sites."""
        shares, model = self.counts.sum(axis=0), self.classifier
        solid = sum(shares[model.labels.index(name)] for name in model.crystals)
        is_bulk = self.largest_clusters[-1] == solid > shares.sum() / 2
        return None if is_bulk or not solid else self.clusters()

    @cached_property
    def bonds(self) -> Neighbours:
        """The Voronoi bonds between sites, as `voronoi` gives them."""
        if self._sampler.ranks.size > 1:
            raise InputError(
                "bonds cross between MPI ranks: ask for them in a monitor that is a plain "
                "function, which is given the whole system"
            )
        return neighbours_in(self._exact, self.rows)

    @cached_property
    def volumes(self) -> NDArray[np.float64]:
        """The volume of each site's Voronoi cell; inf where an open boundary leaves it open."""
        cells = self._exact
        return cells.in_frame_order(cells.cells.volume) * np.float64(cells.spacing) ** 3

    @cached_property
    def neighbour_counts(self) -> NDArray[np.int32]:
        """The number of each site's Voronoi neighbours."""
        return self._exact.in_frame_order(self._exact.cells.faces)

    def q(self, degree: int, averages: int = 0, weighting: Weighting = "equal") -> NDArray:
        r"""Each site's bond order, after Steinhardt, Nelson and Ronchetti, PRB 28, 784 (1983).

        .. math:: q_l = \sqrt{\frac{4\pi}{2l + 1} \sum_{m=-l}^{l} |q_{lm}|^2},
            \qquad q_{lm} = \langle Y_{lm}(\hat{r}_{ij}) \rangle_j

        The mean is over the Voronoi neighbours j of site i.

        Args:
            degree: l, from 1 to 12.
            averages: how often q_lm is first averaged over a site and its neighbours. Once gives
                the order parameter of Lechner and Dellago, JCP 129, 114707 (2008).
            weighting: "area" weighs each bond by its face.

        Example:
            >>> sample.q(6, averages=1).mean()
        """
        return self._order("q", degree, averages, weighting)

    def w(self, degree: int, averages: int = 0, weighting: Weighting = "equal") -> NDArray:
        r"""Each site's normalised third-order invariant, for even l from 4 on. See `q`.

        .. math:: w_l = \sum_{m_1 + m_2 + m_3 = 0}
            \begin{pmatrix} l & l & l \\ m_1 & m_2 & m_3 \end{pmatrix}
            \frac{q_{lm_1} q_{lm_2} q_{lm_3}}{(\sum_m |q_{lm}|^2)^{3/2}}

        The bracket is a Wigner 3j symbol.

        Example:
            >>> (sample.w(4, averages=1) < 0).mean()  # it is negative in fcc, and positive in hcp
        """
        return self._order("w", degree, averages, weighting)

    def _order(self, letter: str, degree: int, averages: int, weighting: str) -> NDArray:
        describer, sampler = _describer(degree, averages, weighting), self._sampler
        if (name := f"{letter}{degree} level {averages}") not in describer.names:
            raise InputError(f"w needs an even degree of 4 or more, not {degree}")
        if describer not in self._orders:
            self._orders[describer] = describer.vectors(
                self._exact, self.sites.kinds, self._exact.workspace, sampler.ranks
            )
        return self._orders[describer][:, describer.names.index(name)]

    def by_particle(self, values: NDArray, elsewhere: float = NOT_A_SITE) -> NDArray:
        """Values of the sites, spread over all the particles."""
        if len(values) == len(self):
            return values
        spread = np.full(len(self), elsewhere, values.dtype)
        spread[self.rows] = values
        return spread

    def costly_results(self) -> dict[str, Any]:
        """What takes most of a sample's time, for a sample elsewhere to be given as `known`."""
        names = ("counts", *("codes", "largest_clusters") * self.has_labels)
        names += ("nuclei",) * self._sampler.follows_crystals
        return {name: getattr(self, name) for name in names}

    @cached_property
    def gathered(self) -> "Sample | None":
        """A sample of all ranks' particles, in the order of the ranks. It is None off the root."""
        if not (parts := self._sampler.ranks.to_root((self.frame, vars(self).get("codes")))):
            return None
        frames, codes = zip(*parts, strict=True)
        known = {} if codes[0] is None else {"codes": np.concatenate(codes)}
        return Sample(Frame.joined(*frames), self._sampler.alone, self.time, known)


@cache
def _describer(degree: int, averages: int, weighting: str) -> Describer:
    choice = {"degrees": (degree,), "averages": averages, "weighting": weighting, "channels": False}
    return Describer(Descriptors.checked(choice, "bond order"), ("any",))
