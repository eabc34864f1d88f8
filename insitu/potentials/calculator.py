"""A committee as an ASE calculator."""

from typing import Any

from ase.calculators.calculator import Calculator, all_changes
from ase.stress import full_3x3_to_voigt_6_stress


class CommitteeCalculator(Calculator):
    """The mean energy, forces and stress. `get_property("disagreement", atoms)` gives the spread
    of each atom's force, which is computed only when it is asked for."""

    implemented_properties = [  # noqa: RUF012
        "energy",
        "free_energy",
        "energies",
        "forces",
        "stress",
        "disagreement",
    ]

    def __init__(self, committee: Any, threads: int | None = None) -> None:
        super().__init__()
        self.committee = committee
        self.threads = threads

    def calculate(
        self, atoms: Any = None, properties: Any = ("energy",), system_changes: Any = all_changes
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        held: Any = self.atoms
        prediction = self.committee.evaluate(
            held, disagreement="disagreement" in properties, threads=self.threads
        )
        self.results = {
            "energy": prediction.energy,
            "free_energy": prediction.energy,
            "energies": prediction.energies,
            "forces": prediction.forces,
        }
        if held.cell.rank == 3:
            stress = -prediction.virials.sum(axis=0) / held.get_volume()
            self.results["stress"] = full_3x3_to_voigt_6_stress(stress)
        if prediction.disagreement is not None:
            self.results["disagreement"] = prediction.disagreement
