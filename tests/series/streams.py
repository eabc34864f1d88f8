"""Seeded series with known truth, for the tests and the benchmarks.

`tau` is the number of samples per independent one. A stream is a dict of populations by phase.
"""

import numpy as np
from scipy.signal import lfilter

from insitu.series import TransitionDetector

LENGTH = 2000
CHANGE = 1000  # the first sample after a step, or the midpoint of a sigmoid
TIME = np.arange(LENGTH)
LEVEL, SIGMA = 0.2, 0.01


def correlated(rng, n, tau, kicks=None):
    """Return stationary noise of unit variance with an exponential memory."""
    memory = (tau - 1) / (tau + 1)
    kicks = rng.standard_normal(n) if kicks is None else kicks
    start = [memory * rng.standard_normal()]
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], kicks, zi=start)[0]


def student(rng, n, degrees=5):
    """Return heavy-tailed white noise of unit variance."""
    return rng.standard_t(degrees, n) * np.sqrt((degrees - 2) / degrees)


def rise(width, at=CHANGE, n=LENGTH):
    """Return a sigmoid from 0 to 1 that takes `width` samples from 0.1 to 0.9."""
    return (1 + np.tanh(np.log(9) * (np.arange(n) - at) / width)) / 2


def flips(rng, dwell, shortest=1, n=LENGTH):
    """Return a state, 0 or 1, that changes after `shortest` plus about `dwell` samples."""
    ends = np.cumsum(shortest + rng.geometric(1 / dwell, n))
    return np.searchsorted(ends, np.arange(n), side="right") % 2


def minority(sigmas):
    """Return two phases, where B is this many standard deviations from its usual level."""
    share = np.clip(LEVEL + SIGMA * sigmas, 0, 1)
    return {"A": 1 - share, "B": share}


def shifted(rng, sigmas, tau=10):
    """Return `minority` with noise on top."""
    return minority(sigmas + correlated(rng, len(sigmas), tau))


def counted(rng, shares, n_particles=300, tau=5, unknown=0.005, scatter=0.3):
    """Return populations as a classifier gives them: counts, often 0 or all, with some unknown.

    Each share is multiplied by correlated log-normal noise before the particles are drawn.
    """
    shares = shares | {"unknown": unknown}
    means = np.array(np.broadcast_arrays(*shares.values()), dtype=float)
    weights = means * np.exp([scatter * correlated(rng, means.shape[1], tau) for _ in means])
    counts = rng.multinomial(n_particles, (weights / weights.sum(axis=0)).T)
    return dict(zip(shares, counts.T / n_particles, strict=True))


def converted(rng, progress, **noise):
    """Return LDL that turns into II, with unknown particles at the interface."""
    interface = 0.005 + 0.8 * progress * (1 - progress)
    return counted(rng, {"LDL": 1 - progress, "II": progress}, unknown=interface, **noise)


def _two_times(rng):
    return minority((correlated(rng, LENGTH, 50) + rng.standard_normal(LENGTH)) / np.sqrt(2))


def _blips(rng):
    share = 0.001 * (rng.random(LENGTH) < 0.005)
    return {"A": 1 - share, "B": share}


_ONES = np.ones(LENGTH)

QUIET = {
    "white noise": lambda rng: shifted(rng, 0 * TIME, tau=1),
    "tau 10": lambda rng: shifted(rng, 0 * TIME, tau=10),
    "tau 80": lambda rng: shifted(rng, 0 * TIME, tau=80),
    "two time scales": _two_times,
    "heavy tails": lambda rng: minority(student(rng, LENGTH)),
    "blips": _blips,
    "relaxation": lambda rng: shifted(rng, 20 * np.exp(-TIME / 50)),
    "counts, one phase": lambda rng: counted(rng, {"HDL": _ONES, "III": 0.002}, scatter=0.7),
    "counts, mixed": lambda rng: counted(rng, {"HDL": _ONES, "LDL": 0.3, "III": 0.02}),
}

CHANGING = {
    "20σ step": lambda rng: shifted(rng, 20 * (TIME >= CHANGE)),
    "5σ step": lambda rng: shifted(rng, 5 * (TIME >= CHANGE)),
    "5σ step, white noise": lambda rng: shifted(rng, 5 * (TIME >= CHANGE), tau=1),
    "20σ sigmoid, width 30": lambda rng: shifted(rng, 20 * rise(30)),
    "20σ sigmoid, width 200": lambda rng: shifted(rng, 20 * rise(200)),
    "freezing, width 10": lambda rng: converted(rng, rise(10)),
    "freezing, width 300": lambda rng: converted(rng, rise(300)),
}


def samples(stream):
    """Return a stream as one dict for each sample."""
    columns = [np.asarray(values).tolist() for values in stream.values()]
    return [dict(zip(stream, row, strict=True)) for row in zip(*columns, strict=True)]


def detect(stream):
    """Return the events as they were announced, and as they were known in the end."""
    detector, announced, final = TransitionDetector(), [], {}
    for step, populations in enumerate(samples(stream)):
        if event := detector.update(step, populations):
            announced.append(event)
        if detector.settled:
            final[detector.settled.detected_step] = detector.settled
    if event := detector.ongoing:
        final[event.detected_step] = event
    return announced, list(final.values())
