"""The usable Stokes I samples of a block of rows."""

from typing import Any, NamedTuple

import numpy as np

from jaxuq.radio.formats import Block

# Best first. One hand stands in only if no sample of the file has both.
CHOICES = (
    [("I",)],
    [("RR", "LL"), ("XX", "YY")],
    [("RR",), ("XX",), ("LL",), ("YY",)],
    [("LL",), ("YY",)],
)


class Samples(NamedTuple):
    uvw: np.ndarray  # wavelengths
    data: np.ndarray
    weight: np.ndarray
    antennas: np.ndarray
    frequency: np.ndarray


class Usable(NamedTuple):
    samples: Samples
    correlations: tuple[str, ...]
    band: tuple[float, float]  # the lowest and the highest edge of a channel
    tracks: np.ndarray  # both antennas, the day, and u, v, w of each row that gave a sample


def usable(block: Block, choice: Any, channels: slice) -> Usable | None:
    """The mean of the hands, with weight 4 / (1/w1 + 1/w2), where both are finite and unflagged."""
    names = next((names for names in choice if set(names) <= set(block.correlations)), None)
    if names is None:
        return None
    hands = [[a[..., channels] for a in block.hand(block.correlations.index(n))] for n in names]
    is_cross = block.antennas[:, 0] != block.antennas[:, 1]
    within = tuple(range(1, hands[0][0].ndim))
    keep = np.expand_dims(is_cross & np.isfinite(block.seconds).all(axis=1), within)
    for data, weight in hands:
        keep = keep & np.isfinite(data) & np.isfinite(weight) & (weight > 0)
    if not keep.any():
        return None
    frequency, width = (np.broadcast_to(a[..., channels], keep.shape)[keep] for a in block[3:5])
    if not (np.isfinite(frequency) & (frequency > 0)).all():
        raise ValueError(f"a channel has the frequency {frequency.min():g} Hz")
    counts = keep.sum(axis=within)
    samples = Samples(
        block.seconds.repeat(counts, axis=0) * frequency[:, None],
        np.asarray(sum(data[keep].astype(complex) for data, _ in hands)) / len(hands),
        len(hands) ** 2 / np.asarray(sum(1 / weight[keep].astype(float) for _, weight in hands)),
        block.antennas.astype(np.int32).repeat(counts, axis=0),
        frequency,
    )
    band = float(np.min(frequency - width / 2)), float(np.max(frequency + width / 2))
    tracks = np.column_stack([block.antennas, block.days, block.seconds])[counts > 0]
    return Usable(samples, names, band, tracks)


def require_phased(tracks: np.ndarray) -> None:
    """Not every format marks a drift scan, but its baselines stand still as time passes."""
    pairs = tracks[:, 0] * 2**20 + tracks[:, 1]
    _, first, baseline = np.unique(pairs, return_index=True, return_inverse=True)
    changed = tracks != tracks[first[baseline]]
    if changed[:, 2].any() and not changed[:, 3:].any():
        raise ValueError(
            "the data are unphased: uvw do not change with time; phase them to a fixed direction"
        )
