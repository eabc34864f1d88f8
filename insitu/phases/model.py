"""`Model`: a trained classifier as arrays plus JSON, and the folder that holds it."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from insitu.errors import InputError, listing
from insitu.names import UNKNOWN
from insitu.phases.network import LARGEST_INPUT, MAX_WIDTH, Network, packed
from insitu.settings import Settings
from insitu.storage import read_arrays, read_versioned_json, writing
from insitu.structure.bond_order import MAX_SPECIES
from insitu.structure.descriptors import Describer, Descriptors

MODEL_FORMAT = 1
MAX_PHASES = 100
MAX_MODEL_BYTES = 256 << 20
HEADER, ARRAYS, CARD = "model.json", "weights.npz", "card.md"
SECOND_CARD = "model-card.md"
"""Where the card goes if `card.md` is someone's own, or has been edited."""

_ROUNDING = 1.001
_SEAL = "\n<!-- insitu replaces this file only while it matches "

# Phases name columns of `run.samples`, beside these.
_TAKEN_NAMES = (
    *(UNKNOWN, "step", "time", "sites", "crystal"),
    *("temperature", "pressure", "volume", "density", "energy"),
)


def _usable_name(name: str) -> str:
    if not (0 < len(name) <= 64 and name.isprintable() and name == name.strip()):
        raise ValueError(f"{name!r} is no usable name: give 1 to 64 printable characters, unpadded")
    return name


def _free_name(name: str) -> str:
    if name.lower() in _TAKEN_NAMES:
        raise ValueError(f"no phase can be called {name!r}: logs use {listing(_TAKEN_NAMES)}")
    return name


Name = Annotated[str, AfterValidator(_usable_name)]
PhaseName = Annotated[Name, AfterValidator(_free_name)]


class Header(Settings):
    """What a model tells apart, and from which descriptors.

    Attributes:
        melt: a phase that needs room. Thin films of it between crystals are unknown.
    """

    name: Name
    phases: tuple[PhaseName, ...] = Field(min_length=1, max_length=MAX_PHASES)
    crystals: tuple[PhaseName, ...] = ()
    species: tuple[Name, ...] = Field(min_length=1, max_length=MAX_SPECIES)
    descriptors: Descriptors
    melt: PhaseName | None = None

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if len(set(self.phases)) < len(self.phases) or len(set(self.species)) < len(self.species):
            raise ValueError("a phase or a species is listed twice")
        if strangers := [name for name in self.crystals if name not in self.phases]:
            raise ValueError(f"crystals {listing(strangers)} are not among {listing(self.phases)}")
        if self.melt is not None and self.melt not in set(self.phases) - set(self.crystals):
            raise ValueError(f"the melt {self.melt} must be among the phases, and no crystal")
        return self


@dataclass(frozen=True)
class Regions:
    """Ellipsoids that hold the training data. A site outside all of them is unknown.

    Standardised inputs x are inside region k if |(x[columns] - centres[k]) @ whitening[k]| <= 1.
    """

    columns: NDArray[np.integer]
    centres: NDArray
    whitening: NDArray

    @property
    def bounds(self) -> NDArray[np.float32]:
        """The lowest and the highest of each column in any region, with room for rounding."""
        axes, stretches, _ = np.linalg.svd(self.whitening.astype(float))
        with np.errstate(all="ignore"):  # a region may be endless along some axis
            reach = _ROUNDING * np.linalg.norm(axes / stretches[:, None], axis=2)
            low = (self.centres - reach).min(axis=0, initial=np.inf)
            return np.array([low, (self.centres + reach).max(axis=0, initial=-np.inf)], np.float32)


@dataclass(frozen=True)
class Model:
    """A ReLU network on standardised descriptors, whose softmax is calibrated.

    It has an output for each phase. A last one beyond those, if any, stands for unknown.
    """

    header: Header
    mean: NDArray
    scale: NDArray
    layers: tuple[tuple[NDArray, NDArray], ...]  # (weights by input and output, biases)
    regions: Regions
    card: str = ""

    @cached_property
    def describer(self) -> Describer:
        return Describer(self.header.descriptors, self.header.species)

    @cached_property
    def digest(self) -> str:
        """A hash of everything that affects the labels."""
        digest = hashlib.sha256(self.header.model_dump_json(exclude_none=True).encode())
        for array in self._arrays().values():
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def network(self, *, unknown: bool) -> Network:
        """Pack the model for the kernel, with or without its novelty test."""
        pairs = zip(self.regions.centres, self.regions.whitening, strict=True)
        regions = [packed([(matrix, -centre @ matrix)]) for centre, matrix in pairs if unknown]
        phases = len(self.header.phases)
        outputs = slice(None if unknown else phases)
        layers = [*self.layers[:-1], (self.layers[-1][0][:, outputs], self.layers[-1][1][outputs])]
        return Network(
            phases,
            self.mean.astype(np.float32),
            (1 / self.scale).astype(np.float32),
            np.array([len(self.mean), *(len(biases) for _, biases in layers)], np.int64),
            packed(layers),
            self.regions.columns.astype(np.int32),
            np.array(regions, np.float32) if regions else np.empty((0, 0), np.float32),
            self.regions.bounds,
        )

    def save(self, folder: Path) -> None:
        """Write the model's files. An earlier model stays until all of them are on the disk."""
        names = HEADER, _card_name(folder), ARRAYS
        with ExitStack() as stack:
            header, card, arrays = (stack.enter_context(writing(folder / name)) for name in names)
            np.savez_compressed(arrays, allow_pickle=False, **self._arrays())
            card.write_text(self.card + _seal(self.card), encoding="utf-8")
            values = {"format": MODEL_FORMAT, **self.header.model_dump(exclude_none=True)}
            header.write_text(json.dumps(values, indent=2) + "\n")
            # The new header arrives last, so that a mixture of two models never loads.
            (folder / HEADER).unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a model, and check all that the kernel takes on trust."""
        values = read_versioned_json(folder / HEADER, MODEL_FORMAT)
        del values["format"]
        header = Header.checked(values, folder / HEADER)
        arrays = read_arrays(folder / ARRAYS, MAX_MODEL_BYTES)
        card = folder / (SECOND_CARD if (folder / SECOND_CARD).is_file() else CARD)
        try:
            depth = sum(name.startswith("weights_") for name in arrays)
            model = cls(
                header,
                arrays["mean"],
                arrays["scale"],
                tuple((arrays[f"weights_{n}"], arrays[f"biases_{n}"]) for n in range(depth)),
                Regions(*(arrays[f"region_{n}"] for n in ("columns", "centres", "whitening"))),
                _unsealed(card)[0] if card.is_file() else "",
            )
        except KeyError as error:
            raise InputError(f"{folder / ARRAYS} lacks the array {error}") from None
        if fault := model._fault():
            raise InputError(f"{folder} is not a usable model: {fault}")
        return model

    def _arrays(self) -> dict[str, NDArray]:
        arrays = {"mean": self.mean, "scale": self.scale}
        for number, (weights, biases) in enumerate(self.layers):
            arrays |= {f"weights_{number}": weights, f"biases_{number}": biases}
        arrays |= {"region_centres": self.regions.centres}
        arrays |= {"region_whitening": self.regions.whitening}
        floats = {name: array.astype(np.float32) for name, array in arrays.items()}
        return floats | {"region_columns": self.regions.columns.astype(np.int32)}

    def _fault(self) -> str | None:
        inputs, regions = len(self.describer.names), self.regions
        widths = [inputs, *(biases.size for _, biases in self.layers)]
        if max(widths) > MAX_WIDTH or regions.columns.size > MAX_WIDTH:
            return f"it is wider than the limit of {MAX_WIDTH} inputs or nodes"
        if not self.layers or widths[-1] - len(self.header.phases) not in (0, 1):
            return (
                f"its last layer does not have one node for each of {listing(self.header.phases)}"
            )
        size, count = regions.columns.size, regions.centres.size // max(1, regions.columns.size)
        shapes: dict[str, tuple[int, ...]] = {"mean": (inputs,), "scale": (inputs,)}
        shapes |= {"region_columns": (size,), "region_centres": (count, size)}
        shapes |= {"region_whitening": (count, size, size)}
        for n in range(len(self.layers)):
            shapes[f"weights_{n}"] = widths[n], widths[n + 1]
            shapes[f"biases_{n}"] = (widths[n + 1],)
        for name, array in self._arrays().items():
            if array.shape != shapes[name]:
                return f"{name} has shape {array.shape}, not {shapes[name]}"
        if (self.scale <= 0).any() or not np.isin(regions.columns, range(inputs)).all():
            return "a scale is not positive, or a novelty column is not among the inputs"
        return None


def _seal(text: str) -> str:
    return f"{_SEAL}{hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n"


def _unsealed(card: Path) -> tuple[str, bool]:
    """A card's text, and whether it is as `Model.save` wrote it."""
    whole = card.read_text(encoding="utf-8", errors="replace")
    text = whole.partition(_SEAL)[0]
    return (text, True) if whole == text + _seal(text) else (whole, False)


def _card_name(folder: Path) -> str:
    card = folder / CARD
    is_free = not card.exists() or (card.is_file() and _unsealed(card)[1])
    return CARD if is_free and not (folder / SECOND_CARD).exists() else SECOND_CARD


def require_room(folder: Path, others: Sequence[str], *, overwrite: bool) -> None:
    """Before the work starts, make a model's folder, unless that would cost someone a file."""
    if (folder / HEADER).exists() and not overwrite:
        raise InputError(f"{folder} already holds a model: choose another folder, or overwrite")
    taken = [name for name in (ARRAYS, SECOND_CARD, *others) if (folder / name).exists()]
    if taken and not overwrite:
        raise InputError(f"{folder} holds {listing(taken)}: choose another folder, or overwrite")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


def standardised(vectors: NDArray, mean: NDArray, scale: NDArray) -> NDArray[np.float32]:
    """Descriptors as the first layer sees them."""
    return np.clip((vectors - mean) / scale, -LARGEST_INPUT, LARGEST_INPUT, dtype=np.float32)
