"""The optimiser that trains small convolutional networks in the fewest steps."""

from typing import Any

import jax
import optax

WARM_UP = 50  # steps


def muon(
    steps: int, rate: float = 4e-3, final_rate: float = 0.0, decay: float = 0.02
) -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024) for convolution kernels, and Adam for all other weights.

    The rate rises briefly, then falls linearly to `final_rate`. Kernels shrink by `decay` times it.
    """
    warm_up = min(WARM_UP, steps // 5)
    rise = optax.linear_schedule(0.1 * rate, rate, warm_up)
    fall = optax.linear_schedule(rate, final_rate, steps - warm_up)
    return optax.contrib.muon(
        optax.join_schedules([rise, fall], [warm_up]),
        beta=0.9,
        weight_decay=decay,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=lambda weights: jax.tree.map(_as_matrix, weights),
    )


def _as_matrix(weight: Any) -> Any:
    is_kernel = weight.ndim == 4 and min(weight.shape[2:]) > 4
    return optax.contrib.MuonDimensionNumbers((0, 1, 2), 3) if is_kernel else None
