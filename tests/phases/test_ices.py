"""Nine structures of real water, simulated and labelled by Kim et al., PCCP 22, 26340 (2020)."""

import numpy as np

import insitu

ICES = {"1h": "Ih", "1c": "Ic", "2": "II", "3": "III", "6": "VI", "7": "VII", "T": "T"}
STRUCTURES = ICES | {"sI": "hydrate", "w": "liquid"}
OXYGENS = {"O": "OW"}


def files(shared, key):
    folder = shared / "data" / "ices"
    return folder / f"md_{key}_10frame.xtc", folder / f"md_{key}.tpr"


def last_frame(shared, key):
    path, topology = files(shared, key)
    return insitu.read(path, topology=topology)[-1]


def test_default_settings_tell_nine_structures_apart(shared, tmp_path):
    lines = ['species = { O = "OW" }']
    for key, phase in STRUCTURES.items():
        path, topology = files(shared, key)
        lines += ["[[trajectory]]", f"path = '{path}'", f"topology = '{topology}'"]
        lines += [f"phase = '{phase}'"]
    (tmp_path / "ices.toml").write_text("\n".join(lines))
    trained = insitu.train(tmp_path / "ices.toml")
    assert trained.accuracy >= 0.995
    for key, phase in STRUCTURES.items():
        labels = trained.classifier.classify(last_frame(shared, key), OXYGENS).labels
        assert np.mean(labels == phase) >= 0.995, phase
