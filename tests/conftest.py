from pathlib import Path

import freud  # noqa: F401  (its Voronoi crashes if it is first imported after a lammps() exists)
import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the folder of outside test data is not beside this checkout")
    return folder
