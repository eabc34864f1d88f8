"""The formats that ASE and MDAnalysis read, chosen by those libraries' own tables."""

import re
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from insitu.errors import InputError, require
from insitu.foreign import from_ase, mdanalysis_identities
from insitu.frame import Frame
from insitu.trajectories.cells import require_3d
from insitu.trajectories.reader import Reader, plain_name
from insitu.trajectories.text import quoted

_ANGSTROM_PER_NM = 10.0
_STEP_RANGE = 2**32  # XTC, TRR and DCD store 32 bits
_PDB, _PDB_RECORDS = ("PDB", "ENT"), (b"ATOM", b"HETATM", b"CRYST1")
_COLOUR, _INVISIBLE = re.compile(rb"\x1b\[[\d;]*[A-Za-z]"), " \t\ufeff".encode()
# ASE goes first for the rest: it keeps a cell's orientation, which MDAnalysis drops.
_NAMING_ATOMS = ("GRO", *_PDB)
_MOLECULAR = (*_NAMING_ATOMS, "MOL2", "PDBQT", "PQR", "MMTF", "GMS")  # no cell means a cluster
_BINARY = ("XTC", "TRR", "DCD")
_NETCDF_TYPES = {"atom_types", "type", "Z"}


def library_reader(
    path: Path, format: str | None, topology: dict[str, Any] | None, types_from: str | None
) -> Reader:
    """Open a file with the first library that can. `topology` holds arguments of Frame."""
    kind = (format or Path(plain_name(path)).suffix[1:]).upper()
    readers: dict[str, Callable[[], Reader]] = {
        "ASE": partial(AseReader, path, format, topology),
        "MDAnalysis": partial(MdanalysisReader, path, kind, topology, types_from),
    }
    order = ["MDAnalysis", "ASE"] if kind in _NAMING_ATOMS or types_from else [*readers]
    failures = []
    for library in ["MDAnalysis"] if kind in _BINARY else order:
        try:
            return readers[library]()
        except _UnknownFormatError:
            continue
        except (InputError, ModuleNotFoundError):
            raise
        except Exception as error:  # each of their formats has errors of its own
            failures.append(f"{library}: {' '.join(str(error).split()) or repr(error)}")
    if failures:
        raise InputError(f"{path}, frame 0 or later, cannot be read. {'. '.join(failures)}")
    raise InputError(
        (f"there is no format {format!r}" if format else f"the format of {path} is not clear")
        + ": set format= to gsd, lammps-dump, lammps-data, extxyz, or one of ASE or MDAnalysis"
    )


def mdanalysis_topology(path: Path, types_from: str | None, format: str | None = None) -> dict:
    """Return the types and ids in a file that MDAnalysis reads as a topology."""
    parsers = require("MDAnalysis.topology.core", extra="files")
    with warnings.catch_warnings(action="ignore"):  # of masses, elements and times, all unused
        with parsers.get_parser_for(str(path), format)(str(path)) as parser:
            universe = require("MDAnalysis", extra="files").Universe(parser.parse(), to_guess=())
        return mdanalysis_identities(universe.atoms, types_from)


class _UnknownFormatError(Exception):
    """A library's table does not have the format."""


class AseReader(Reader):
    """Holds all frames in memory, as ASE's readers do, but for ASE's own format and NetCDF."""

    def __init__(self, path: Path, format: str | None, topology: dict[str, Any] | None) -> None:
        super().__init__(path)
        io, name = require("ase.io", extra="files"), str(self.unpacked().absolute())
        with suppress(io.formats.UnknownFileTypeError):
            is_netcdf = (format or Path(name).suffix[1:]) in ("nc", "ncdf", "netcdf")
            format = "netcdftrajectory" if is_netcdf else format or io.formats.filetype(name)
        if format not in io.formats.ioformats or not io.formats.ioformats[format].can_read:
            raise _UnknownFormatError
        self._topology, self._is_lammps, self._identified = topology, "lammps" in str(format), True
        if format == "traj":
            self._images = io.Trajectory(name)
            weakref.finalize(self, self._images.close)
        elif format == "netcdftrajectory":
            self._images = require("ase.io.netcdftrajectory", extra="files").NetCDFTrajectory(name)
            with require("netCDF4", extra="files").Dataset(name) as file:
                self._is_lammps = getattr(file, "program", "") == "LAMMPS"
                self._identified = "id" in file.variables or not self._is_lammps
                if not _NETCDF_TYPES & set(file.variables) and not (topology and self._is_lammps):
                    raise _UnknownFormatError  # ASE would call every atom hydrogen
        else:
            with warnings.catch_warnings():  # of ASE's own code; those of the file get through
                warnings.simplefilter("ignore", DeprecationWarning)
                warnings.simplefilter("ignore", FutureWarning)
                options = {"do_not_split_by_at_sign": True, "parallel": False}
                self._images = io.read(name, ":", format, **options)
        self.n_frames = len(self._images)
        if not self.n_frames or not len(first := self._images[0]):
            raise ValueError(f"it finds no atoms in it as {format}")
        if format == "cfg":
            self._identified = "id" in first.arrays
            unit = re.search(rb"\n\s*A\s*=\s*(\S+)", Path(name).read_bytes())
            if unit and float(unit[1]) != 1:
                raise ValueError("it reads CFG only with the length unit A = 1")

    def frame(self, index: int) -> Frame:
        atoms = self._images[index]
        frame = Frame(**from_ase(atoms), step=index, identified=self._identified)
        if self._is_lammps:
            frame.types = atoms.numbers.copy()
        return _typed(frame, self._topology)


class MdanalysisReader(Reader):
    """Gives lengths in Å, or as they are in a file without units."""

    def __init__(
        self, path: Path, kind: str, topology: dict[str, Any] | None, types_from: str | None
    ) -> None:
        super().__init__(path)
        library, plain = require("MDAnalysis", extra="files"), self.unpacked()
        if kind == "TPR":  # MDAnalysis gives its positions without its cell
            raise InputError(f"{path} is read only as a topology: give it with topology=")
        if kind not in library._READERS:
            raise _UnknownFormatError
        self._kind = kind
        if kind in _PDB:
            _require_plain_records(plain, path)
        if not topology and kind not in library._PARSERS:
            raise InputError(
                f"{path} does not name its atoms: give a topology with topology=, such as a TPR, "
                "GRO, PDB, PSF or LAMMPS data file"
            )
        self._topology = topology or mdanalysis_topology(plain, types_from, kind)
        reader = type(kind, (_TidyReader, library._READERS[kind]), {})
        n_atoms = len(self._topology["ids"])
        options = {} if kind in _BINARY else {"n_atoms": n_atoms}
        with warnings.catch_warnings(action="ignore"):
            try:
                self._file = reader(str(plain), **options)
            except ValueError:
                if kind != "H5MD":  # which need not have units
                    raise
                self._file = reader(str(plain), convert_units=False, **options)
            if kind in _PDB:  # MDAnalysis misses a cell that is given once for all models
                self._file._start_offsets[0] = 0
                self._file.rewind()
        self.n_frames = self._file.n_frames
        if kind == "GRO" and len(plain.read_bytes().rstrip().splitlines()) > n_atoms + 3:
            raise InputError(
                f"{path} has several frames, which GRO readers drop: convert it to XTC"
            )
        if kind in _BINARY:
            self._drop_cut_frame(kind, plain.stat().st_size)

    def _drop_cut_frame(self, kind: str, size: int) -> None:
        if kind == "DCD":
            file = self._file._file
            is_cut = (size - file._header_size - file._firstframesize) % file._framesize
        else:
            file = self._file._xdr
            file.seek(self.n_frames - 1)
            try:
                file.read()
                is_cut = file._bytes_tell() < size
            except (OSError, StopIteration):
                is_cut, self.n_frames = True, self.n_frames - 1
        if is_cut:
            self.report_cut(self.n_frames)

    def frame(self, index: int) -> Frame | None:
        if self._kind in ("XTC", "TRR"):  # the reader above this file takes as long again
            self._file._xdr.seek(index)
            record = self._file._xdr.read()
            if not getattr(record, "hasx", True):  # a TRR frame of velocities or forces
                return None
            positions, box = (
                each.astype(float) * _ANGSTROM_PER_NM for each in (record.x, record.box)
            )
            step = record.step % _STEP_RANGE
        else:
            state = self._file[index]
            positions, box = state.positions, state.triclinic_dimensions
            step = state.data.get("step", index)
        if self._kind == "DCD":
            header = self._file._file.header
            step = header["istart"] % _STEP_RANGE + index * header["nsavc"]
        periodic = box is not None or self._kind not in _MOLECULAR
        frame = Frame(positions, np.zeros(3) if box is None else box, periodic=periodic, step=step)
        return require_3d(_typed(frame, self._topology))


class _TidyReader:
    """Mends MDAnalysis' readers."""

    def _load_offsets(self: Any) -> None:
        self._read_offsets(store=False)  # or XTC and TRR would leave index files beside the file

    def __del__(self: Any) -> None:
        with suppress(AttributeError):  # the file could not be opened
            self.close()


def _require_plain_records(plain: Path, name: Path) -> None:
    """A PDB reader skips, without a word, each record that does not start its line."""
    with plain.open("rb") as file:
        for number, line in enumerate(file, 1):
            is_odd = not line[:1].isalpha() or b"\x1b" in line
            if is_odd and _COLOUR.sub(b"", line).lstrip(_INVISIBLE).startswith(_PDB_RECORDS):
                raise InputError(
                    f"{name}, line {number}: colour codes, blanks or a byte order mark shift the "
                    f"columns of {quoted(line.decode(errors='replace'))}: remove them"
                )


def _typed(frame: Frame, topology: dict[str, Any] | None) -> Frame:
    if topology:
        if len(frame) != len(topology["ids"]):
            raise ValueError(
                f"it has {len(frame)} atoms, but the topology has {len(topology['ids'])}"
            )
        frame.ids, frame.type_names = topology["ids"].copy(), {**topology.get("type_names", {})}
        frame.types = frame.types if topology["types"] is None else topology["types"].copy()
    return frame
