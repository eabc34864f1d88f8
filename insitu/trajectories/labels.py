"""`LabelWriter`: frames with each particle's phase, in files that OVITO opens."""

import gzip
import json
from collections.abc import Mapping, Sequence
from functools import partial
from os import SEEK_END, PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insitu.errors import InputError, listing
from insitu.frame import Frame
from insitu.trajectories import gsd_files
from insitu.trajectories.formats import SUFFIXES, read
from insitu.trajectories.text_writing import dump_text, single_words, xyz_text

_IGNORED = "ignored"  # what text files call the particles that are no sites
_LEVEL = 1  # digits shrink little further, and the default is slower than classifying
_TEXT_FORMATS = {"extxyz": xyz_text, "lammps-dump": dump_text}
_WRITABLE = [suffix for suffix, name in SUFFIXES.items() if name in ("gsd", *_TEXT_FORMATS)]


class LabelWriter:
    """Writes labelled frames as GSD, extended XYZ or a LAMMPS dump, according to the suffix.

    Args:
        path: a new file. A text format may end in ".gz".
        phases: the names that the codes index.
        append: add to the file if it exists, instead of refusing it.

    Example:
        >>> from insitu.trajectories import LabelWriter
        >>> frame = insitu.Frame.of(ase.build.bulk("Cu").repeat(3))
        >>> classifier = insitu.Classifier.load("crystals")
        >>> with LabelWriter("labels.gsd", classifier.labels) as writer:
        ...     writer.append(frame, classifier.classify(frame).codes)
    """

    def __init__(
        self, path: str | PathLike[str], phases: Sequence[str], *, append: bool = False
    ) -> None:
        self.path = Path(path).expanduser()
        self.phases = tuple(phases)
        format = writable_format(self.path)
        try:
            if append and self.path.exists() and self.path.stat().st_size:
                _require_whole(self.path, format)
            self._output: _GsdOutput | _TextOutput = (
                _GsdOutput(self.path, self.phases, append)
                if format == "gsd"
                else _TextOutput(self.path, self.phases, append, format)
            )
        except FileExistsError:
            raise InputError(
                f"{self.path} exists: remove it, choose another name, or append to it"
            ) from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}") from error

    def append(self, frame: Frame, codes: ArrayLike, values: Mapping[str, ArrayLike] = {}) -> None:
        """Write and flush one frame.

        Args:
            codes: for each particle an index into `phases`, or -1 if it is not a site.
            values: further numbers for each particle, by name.
        """
        codes = np.asarray(codes)
        if codes.shape != (len(frame),) or (codes.size and codes.dtype.kind not in "iu"):
            raise InputError(
                f"codes must be {len(frame)} integers, one for each particle, "
                f"not {codes.dtype} of shape {codes.shape}"
            )
        if (strangers := codes[(codes < -1) | (codes >= len(self.phases))]).size:
            raise InputError(
                f"codes must be from -1 to {len(self.phases) - 1}, "
                f"not {listing(np.unique(strangers))}"
            )
        arrays = {name: np.asarray(one) + 0 for name, one in values.items()}  # a flag as 0 or 1
        if misfits := [name for name, one in arrays.items() if one.shape[:1] != codes.shape]:
            raise InputError(f"{listing(misfits)} must have {len(frame)} rows, as the frame has")
        self._output.write(frame, codes.astype(np.int32), arrays)

    def close(self) -> None:
        """Close the file."""
        self._output.file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def writable_format(path: Path) -> str:
    """Return the format that a name asks for."""
    suffix = Path(path.name.removesuffix(".gz")).suffix.lower()
    if suffix not in _WRITABLE or path.name.lower().endswith(".gsd.gz"):
        raise InputError(
            f"labels cannot be written to {path}: end the name in {listing(_WRITABLE)}"
        )
    return SUFFIXES[suffix]


class _GsdOutput:
    def __init__(self, path: Path, phases: tuple[str, ...], append: bool) -> None:
        self._names = json.dumps(phases)
        # A writer that was killed at once leaves an empty file.
        empty = append and path.exists() and not path.stat().st_size
        self.file = gsd_files.open_gsd(path, "w" if empty else "a" if append else "x")
        if self.file.nframes and (stored := gsd_files.stored_names(self.file)) != phases:
            self.file.close()
            raise InputError(
                f"{path} holds the phases [{listing(stored)}], so [{listing(phases)}] "
                "cannot be appended to it"
            )

    def write(self, frame: Frame, codes: NDArray[np.int32], values: Mapping[str, NDArray]) -> None:
        log = {gsd_files.PHASE: codes, gsd_files.PHASE_NAMES: self._names}
        log |= {f"log/particles/{name}": one for name, one in values.items()}
        gsd_files.write_frame(self.file, frame, log)


class _TextOutput:
    def __init__(self, path: Path, phases: tuple[str, ...], append: bool, format: str) -> None:
        self._labels = single_words(np.array([*phases, _IGNORED]))
        self._text_of = _TEXT_FORMATS[format]
        opener: Any = partial(gzip.open, compresslevel=_LEVEL) if path.suffix == ".gz" else open
        self.file = opener(path, "ab" if append else "xb")

    def write(self, frame: Frame, codes: NDArray[np.int32], values: Mapping[str, NDArray]) -> None:
        self.file.write(self._text_of(frame, codes, self._labels[codes], values).encode())
        self.file.flush()


def _require_whole(path: Path, format: str) -> None:
    """Frames that follow a cut one could never be read."""
    existing = read([path], format=format)
    len(existing)
    if existing.truncated:
        raise InputError(f"cannot append, because {existing.truncated.partition(';')[0]}")
    if format != "gsd" and path.suffix != ".gz":
        with path.open("rb") as file:
            file.seek(-1, SEEK_END)
            if file.read() != b"\n":
                raise InputError(f"cannot append, because {path} does not end in a newline")
