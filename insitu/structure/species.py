"""Which particles are sites, and of which species."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from insitu.compute.jit import kernel
from insitu.compute.ranks import ALONE, Ranks
from insitu.errors import FrameError, InputError, listing
from insitu.frame import Frame
from insitu.names import BEAD_TYPES, BODY, HYDROXYL, WATER
from insitu.structure.molecules import bonded_kinds

Type: TypeAlias = int | str
Species: TypeAlias = Mapping[str, Type | Iterable[Type]]
"""The particle types, as numbers or names, of each species. Other types are not sites."""

NOT_A_SITE = -1
ANY_SITE = "site"
"""The lone species of a model that takes every atom alike."""
MOST_UNNAMED_SPECIES = 8
"""More types than this, as in a polydisperse system, are one species unless they are named."""

_BUILT_SITES = {"W": WATER, "A": HYDROXYL}
BUILT_TYPES = {*BEAD_TYPES, BODY}
_LARGEST_TABLE = 1 << 16
_MOST_TYPES_IN_MOLECULES = 32
_GUEST_SHARE = 0.2  # of the commonest type in molecules


class Sites(NamedTuple):
    frame: Frame  # the sites alone
    rows: NDArray[np.int64]  # in the whole frame
    kinds: NDArray[np.int32]  # indices into `SiteSelector.names`


def types_in(frame: Frame, ranks: Ranks = ALONE) -> dict[str, str]:
    """The types that any rank holds, each with its name, or itself if it has none."""
    types = {t for part in ranks.from_all(_distinct(frame.types)[0].tolist()) for t in part}
    return {str(t): frame.type_names.get(t, str(t)) for t in sorted(types)}


def _distinct(types: NDArray) -> tuple[NDArray, NDArray]:
    """The types in use, and the index of each particle among them."""
    if types.dtype.kind == "f":
        types = types.astype(np.int64)
    if types.dtype.kind in "iu" and len(types) and (types == types[0]).all():
        return types[:1], np.broadcast_to(0, len(types))
    if types.dtype.kind in "iu" and len(types) and 0 <= types.min() <= types.max() < _LARGEST_TABLE:
        index = types.astype(np.intp, copy=False)
        is_present = np.bincount(index) > 0
        return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[index]
    return np.unique(types, return_inverse=True)


@kernel
def count_labels(kinds: NDArray, codes: NDArray, species: int, labels: int) -> NDArray[np.int64]:
    """The sites of each species that have each label."""
    counts = np.zeros((species, labels), np.int64)
    for site in range(len(codes)):
        counts[kinds[site], codes[site]] += 1
    return counts


def _show(types: Mapping[str, str]) -> str:
    return listing(t if t == name else f"{t} ({name})" for t, name in types.items()) or "none"


class SiteSelector:
    """Maps particle types to the species of a model.

    Args:
        species: the user's choice, or None to work it out from the frame.
        known: the model's species. With one or none, any species will do.
        frame: an example; with several ranks, this rank's share of it.
    """

    def __init__(
        self, species: Species | None, known: Sequence[str], frame: Frame, ranks: Ranks = ALONE
    ) -> None:
        if species is None:
            species = _obvious_species(frame, known, ranks)
        if not isinstance(species, Mapping) or not species:
            raise InputError(f"species must map names to types, like {{'W': [1]}}, not {species!r}")
        self.names = tuple(species if len(known) <= 1 else known)
        self.types: dict[str, list[str]] = {name: [] for name in self.names}
        self._kind_of: dict[str, int] = {}
        for name, types in species.items():
            if name not in self.names:
                raise InputError(
                    f"the species {listing(species)} do not fit the model, "
                    f"which knows {listing(known)}"
                )
            is_single = isinstance(types, str) or not isinstance(types, Iterable)
            for type_ in map(str, [types] if is_single else types):  # type: ignore[arg-type]
                kind = self.names.index(name)
                if self._kind_of.setdefault(type_, kind) != kind:
                    raise InputError(f"type {type_} is listed under two species")
                self.types[name].append(type_)

    @property
    def is_built(self) -> bool:
        """Whether the sites are those of a system that insitu built."""
        return self._kind_of.keys() <= BUILT_TYPES

    def select(self, frame: Frame, ranks: Ranks = ALONE) -> Sites:
        """The sites of a frame."""
        distinct, index = _distinct(frame.types)
        kind_of_type = [
            self._kind_of.get(frame.type_names.get(t, ""), self._kind_of.get(str(t), NOT_A_SITE))
            for t in distinct.tolist()
        ]
        is_uniform = len(set(kind_of_type)) == 1
        table = np.array(kind_of_type, np.int32)
        kinds = np.full(len(frame), table[0]) if is_uniform else table.take(index)
        is_all = NOT_A_SITE not in kind_of_type
        rows = np.arange(len(frame)) if is_all else np.flatnonzero(kinds != NOT_A_SITE)
        if not ranks.any(len(rows)):
            raise FrameError(
                f"no particle has one of the types in species={self.types}; "
                f"the types found are {_show(types_in(frame, ranks))}"
            )
        if len(rows) == len(frame):
            return Sites(frame, rows, kinds)
        return Sites(frame.select(rows), rows, kinds[rows])


def one_site_a_molecule(frame: Frame, ranks: Ranks = ALONE) -> str | None:
    """The rarest type that is part of molecules, such as water's oxygen. None if there are none."""
    present = types_in(frame, ranks)
    if not 1 < len(present) <= _MOST_TYPES_IN_MOLECULES:
        return None
    distinct, index = _distinct(frame.types)
    kinds = np.array([list(present).index(str(t)) for t in distinct.tolist()], np.int32)[index]
    totals = ranks.total(np.bincount(kinds, minlength=len(present)))
    names, is_bonded = list(present.values()), bonded_kinds(frame, kinds, totals, ranks)
    hosts = np.flatnonzero(is_bonded & (totals >= _GUEST_SHARE * totals[is_bonded].max(initial=0)))
    # Hydrogens come last, and so does the massless site of four-site water.
    ranked = sorted(hosts, key=lambda kind: (names[kind].startswith(("H", "M")), totals[kind]))
    return names[ranked[0]] if ranked else None


def _obvious_species(frame: Frame, known: Sequence[str], ranks: Ranks) -> Species:
    present = types_in(frame, ranks)
    names = list(present.values())
    if not names:
        raise FrameError("the frame has no particles")
    if BUILT_TYPES.issuperset(names):
        return {known[0]: list(_BUILT_SITES.values())} if len(known) == 1 else _BUILT_SITES
    if not known or (len(known) > 1 and set(names) <= set(known)):
        return {name: name for name in names}
    if len(names) == 1:
        return {known[0]: names}
    if len(known) > 1:
        example = {name: [t] for name, t in zip(known, names, strict=False)}
        raise InputError(
            f"the particle types {_show(present)} were found: say which are sites of which "
            f"species, for example species={example}; types that are left out are ignored"
        )
    centre = one_site_a_molecule(frame, ranks)
    if centre is None and known[0] == ANY_SITE:
        is_few = len(names) <= MOST_UNNAMED_SPECIES
        return {name: name for name in names} if is_few else {ANY_SITE: names}
    if centre and known[0] in names:
        return {known[0]: known[0]}
    # A model that names its species may have been trained on some of the types alone.
    example = {known[0]: [centre] if centre else [known[0]] if known[0] in names else names}
    raise InputError(
        f"the particle types {_show(present)} "
        + ("form molecules: choose one site for each" if centre else "were found: choose the sites")
        + f", for example species={example}; types that are left out are ignored"
    )
