"""Tests that a mean loss in [0, 1] is under `risk`, each wrong with probability at most delta."""

import math

import numpy as np
from scipy.special import bdtr, rel_entr

ROUNDING = 1e-9  # forgiven in a sum of losses, far less than one pixel of any image


def hoeffding(losses: np.ndarray, risk: float, delta: float) -> bool:
    return bool(losses.mean() + math.sqrt(-math.log(delta) / (2 * len(losses))) <= risk)


def hoeffding_bentkus(losses: np.ndarray, risk: float, delta: float) -> bool:
    """Bates et al. (2021), theorem 2."""
    n, mean = len(losses), min(losses.mean(), risk)
    divergence = rel_entr(mean, risk) + rel_entr(1 - mean, 1 - risk)
    tail = bdtr(math.ceil(losses.sum() - ROUNDING), n, risk)
    return bool(min(math.exp(-n * divergence), math.e * tail) <= delta)


def wsr(losses: np.ndarray, risk: float, delta: float, bets: np.ndarray | None = None) -> bool:
    """Waudby-Smith and Ramdas (2024): bet against `risk`, and win 1 / delta times the stake.

    Each bet may depend only on the images before it.
    """
    bets = wsr_bets(losses, len(losses), delta)[:-1] if bets is None else bets
    with np.errstate(divide="ignore"):
        return bool(np.cumsum(np.log1p(bets * (risk - losses))).max() > -math.log(delta))


def wsr_bets(losses: np.ndarray, n: int, delta: float) -> np.ndarray:
    """The bet on each image, and on the one after them, from the variance of those before."""
    seen = np.arange(2, len(losses) + 2)
    mean = (0.5 + np.cumsum(losses)) / seen
    variance = np.r_[0.25, (0.25 + np.cumsum((losses - mean) ** 2)) / seen]
    return np.minimum(1, np.sqrt(-2 * math.log(delta) / (n * variance)))


BOUNDS = {"wsr": wsr, "hoeffding": hoeffding, "hoeffding-bentkus": hoeffding_bentkus}
