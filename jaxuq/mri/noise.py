"""The coils' noise: its level, and its correlation."""

from typing import Any

import numpy as np

OUTER = 0.1  # the share of the samples, furthest from the centre, that is taken for noise
MODEL_ERROR = 1e-3  # of the samples' rms


def whitening(noise: Any) -> np.ndarray:
    """The matrix across coils that makes `noise` (coil, ...) white, and keeps its mean variance."""
    noise = np.asarray(noise, complex)
    if noise.ndim < 2 or not np.isfinite(noise).all():
        raise ValueError(f"noise must be finite samples, as (coil, ...), not {noise.shape}")
    noise = noise.reshape(len(noise), -1)
    powers, vectors = np.linalg.eigh(noise @ noise.conj().T)
    if noise.shape[1] < 4 * len(noise) or not powers[0] > 1e-10 * powers[-1]:
        raise ValueError("the noise scan has too few samples, or a coil that is dead or repeated")
    return vectors * np.sqrt(powers.mean() / powers) @ vectors.conj().T


def estimate_sigma(samples: np.ndarray, radius: np.ndarray) -> float:
    """The SD of each real component of samples (coil, M), from those of the greatest `radius`.

    Signal that is left there fills some mixes of the coils more than others, so it takes the
    quieter half. What remains makes it too high.
    """
    coils, count = samples.shape
    outer = samples[:, np.argsort(radius)[-max(int(OUTER * count), 20 * coils) :]].astype(complex)
    powers = np.linalg.eigvalsh(outer @ outer.conj().T) / outer.shape[1]
    powers = powers[powers > 1e-10 * powers[-1]]  # dead coils hold no noise
    # By chance alone, the lower half lies under the mean by about this share.
    chance = 0.85 * np.sqrt((coils - 1) / outer.shape[1])
    variance = powers[: (len(powers) + 1) // 2].mean() / max(1 - chance, 0.3) if len(powers) else 0
    least = MODEL_ERROR**2 * np.mean(np.abs(samples.astype(complex)) ** 2)
    return float(np.sqrt(max(variance, least) / 2))
