"""Radial distribution functions and vibrational densities of states, and their scores."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from insitu.compute.ranks import ALONE
from insitu.errors import InputError, listing
from insitu.frame import Frame
from insitu.potentials.elements import TypeMap, atoms_of, whole_frame
from insitu.potentials.pairs import nearest_image
from insitu.potentials.scores import curve_score
from insitu.structure.folding import check_positions
from insitu.structure.pairs import PairCounts, count_pairs

RDF_BINS = 150
LONGEST_RDF = 12.0  # Å
WINDOW = 1000.0  # fs, each way
WAVENUMBERS = np.arange(0.0, 4501.0, 5.0)  # per cm
_LIGHT = 2.99792458e-5  # cm/fs
_RDF_INTERVAL = 10.0  # fs; closer frames add nothing
_MOST_FOLLOWED = 300  # atoms of each element
_LONGEST_INTERVAL = 20.0
_BLOCK_WINDOWS = 4
_GRAMS_PER_CM3 = 1.66053907  # of one u per Å³


class CurveSet(NamedTuple):
    """Curves over one abscissa, by element or pair of elements."""

    x: NDArray[np.float64]
    y: dict[str, NDArray[np.float64]]


class Summary(NamedTuple):
    """What a trajectory is compared by. Without `vdos`, `note` says why there is none."""

    frames: int
    reach: float
    rdf: CurveSet
    vdos: CurveSet | None
    note: str
    densities: NDArray[np.float64]  # per frame, in g/cm³ with the elements' usual masses


class _Spectrum:
    """Velocity autocorrelations, summed block by block so that memory stays bounded."""

    def __init__(self, first: Frame, interval: float) -> None:
        self._interval, self._lags = interval, round(WINDOW / interval)
        groups = {str(s): np.flatnonzero(first.types == s) for s in np.unique(first.types)}
        groups = {s: rows[:: -(-len(rows) // _MOST_FOLLOWED)] for s, rows in groups.items()}
        self._rows = np.concatenate(list(groups.values()))
        self._symbols = first.types[self._rows]
        self._last = first.positions[self._rows]
        self._moves: list[NDArray] = []
        self._sums, self._origins = np.zeros((self._lags + 1, len(self._rows))), 0

    def add(self, frame: Frame) -> None:
        self._moves.append(nearest_image(frame.positions[self._rows] - self._last, frame))
        self._last = frame.positions[self._rows]
        if len(self._moves) > _BLOCK_WINDOWS * self._lags:
            self._correlate()

    def _correlate(self) -> None:
        """Use every origin that has a whole window after it."""
        origins = len(self._moves) - self._lags
        if origins > 0:
            moves, size = np.array(self._moves), fft.next_fast_len(len(self._moves))
            cross = fft.rfft(moves[:origins], size, 0).conj() * fft.rfft(moves, size, 0)
            self._sums += fft.irfft(cross.sum(axis=2), size, 0)[: self._lags + 1]
            self._origins += origins
            del self._moves[:origins]

    def curves(self) -> CurveSet | None:
        self._correlate()
        if not self._origins:
            return None
        times = np.arange(self._lags + 1) * self._interval
        window = np.cos(np.pi / 2 * times / times[-1]) ** 2 * np.where(times > 0, 2, 1)
        wavenumbers = WAVENUMBERS[WAVENUMBERS * _LIGHT * self._interval <= 0.5]
        transform = np.cos(2 * np.pi * np.outer(wavenumbers * _LIGHT, times)) * window
        # A difference of positions is a mean of the velocity, which damps high frequencies so.
        transform /= np.sinc(wavenumbers * _LIGHT * self._interval)[:, None] ** 2
        spectra = {}
        for symbol in np.unique(self._symbols).tolist():
            spectrum = np.abs(transform @ self._sums[:, self._symbols == symbol].sum(axis=1))
            spectra[symbol] = spectrum / (np.trapezoid(spectrum, wavenumbers) or 1.0)
        return CurveSet(wavenumbers, spectra)


def half_cell(frame: Frame) -> float:
    """How far the RDF reaches: half the narrowest width of the cell, up to LONGEST_RDF."""
    if not frame.volume > 0:
        raise InputError("a radial distribution function needs a cell")
    return min(float(frame.widths.min() / 2), LONGEST_RDF)


def summarise(
    frames: Iterable[Frame],
    interval: float | None,
    reach: float | None = None,
    types: TypeMap = None,
) -> Summary:
    """Read a trajectory once. `interval` is the time between its frames in fs."""
    spectrum, count, volumes = None, 0, []
    pairs: PairCounts | None = None
    note = f"the trajectory is shorter than the window of {WINDOW:g} fs"
    if interval is None:
        note = "the time between frames is not known: give it with interval (--interval)"
    elif not 0 < interval <= _LONGEST_INTERVAL:
        note = f"a spectrum needs frames within {_LONGEST_INTERVAL:g} fs, not {interval:g} fs apart"
    for count, given in enumerate(frames, 1):
        frame = whole_frame(given, types, ALONE)
        if count == 1:
            first, reach = frame, reach or half_cell(frame)
            symbols, kinds, sizes = np.unique(frame.types, return_inverse=True, return_counts=True)
            if interval and 0 < interval <= _LONGEST_INTERVAL:
                spectrum = _Spectrum(frame, interval)
        elif not np.array_equal(frame.types, first.types):
            raise InputError(f"frame {count} has other atoms than the first: this is no trajectory")
        elif spectrum:
            spectrum.add(frame)
        assert reach is not None
        volumes.append(frame.volume)
        if (count - 1) % max(1, round(_RDF_INTERVAL / (interval or _RDF_INTERVAL))) == 0:
            check_positions(frame)
            everyone = np.ones(len(frame), bool)
            found = count_pairs(
                frame, kinds.astype(np.int32), sizes, everyone, reach, bins=RDF_BINS
            )
            pairs = pairs.plus(found) if pairs else found
    if pairs is None:
        raise InputError("the trajectory has no frames")

    rdf = CurveSet(pairs.r, {"-".join(pair): g for pair, g in pairs.rdf(symbols.tolist()).items()})
    vdos = spectrum.curves() if spectrum else None
    densities = atoms_of(first).get_masses().sum() * _GRAMS_PER_CM3 / np.array(volumes)
    return Summary(count, pairs.reach, rdf, vdos, "" if vdos else note, densities)


def curve_scores(reference: CurveSet, test: CurveSet) -> dict[str, float]:
    """The score of each curve, over the range that both cover."""
    if reference.y.keys() != test.y.keys():
        raise InputError(
            f"the reference has {listing(reference.y)}, and the run has {listing(test.y)}"
        )
    shared = slice(min(len(reference.x), len(test.x)))
    return {
        name: curve_score(own[shared], test.y[name][shared]) for name, own in reference.y.items()
    }
