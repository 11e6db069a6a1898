"""From raw k-space to an observation."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxuq.core.checks import (
    as_shape,
    require_choice,
    require_plane,
    require_positive,
    require_shape,
)
from jaxuq.core.noise import require_unmasked
from jaxuq.core.pytree import is_traced
from jaxuq.misfit import allowing_for_misfit
from jaxuq.mri.calibration_block import gridded_block, sampled_block
from jaxuq.mri.coils import Cartesian, NonCartesian, checked_maps, checked_mask, checked_trajectory
from jaxuq.mri.espirit import espirit, with_phase
from jaxuq.mri.noise import estimate_sigma, whitening
from jaxuq.observations.measurements import Measurements
from jaxuq.priors.edges import EdgePrior

UNITS = ("cycles/pixel", "radians/pixel", "cycles/fov")
LEAST_REACH = 0.1  # cycles per pixel: a trajectory that stops short of it is in another unit


def observe(
    kspace: Any,
    mask: Any = None,
    maps: Any = None,
    sigma: Any = None,
    *,
    trajectory: Any = None,
    units: str = UNITS[0],
    shape: Any = None,
    noise: Any = None,
    real: bool = False,
) -> Measurements:
    """The Measurements of one slice. What is not given is estimated.

    Args:
        kspace: Complex and centred, as (coil, y, x), or (y, x) for one coil. With a trajectory,
            (coil, ...) in its layout. Give None, with maps and sigma, to simulate.
        mask: What was sampled; it broadcasts against (y, x). By default all that is not zero.
        maps: (coil, y, x). By default from ESPIRiT.
        sigma: The SD of each real component, for all coils or each. By default from `noise`, or
            else from the edge of k-space, and raised if no image fits the data to that.
        trajectory: (..., 2), with coordinate i for the image's axis i.
        units: The trajectory's: "cycles/pixel", "radians/pixel" or "cycles/fov".
        shape: The image's, for a trajectory without maps.
        noise: Samples (coil, ...) of noise alone, by which the coils are whitened.
        real: Take the image as real and not negative, as networks need. Estimated maps then hold
            its smooth phase; given ones must do so already.
    """
    if is_blank := kspace is None:
        if maps is None or sigma is None:
            raise ValueError("with no k-space nothing is estimated: give maps and sigma")
        layout = np.shape(maps)[-2:] if trajectory is None else np.shape(trajectory)[:-1]
        kspace = np.ones((len(checked_maps(maps)), *layout), np.complex64)
    if is_traced(kspace, mask, maps, trajectory) and (maps is None or sigma is None):
        raise ValueError("under a JAX transformation nothing is estimated: give maps and sigma")
    if sigma is not None and noise is not None:
        raise ValueError("give sigma or noise, not both")
    require_unmasked(kspace, maps)
    if trajectory is None:
        kspace, mask, shape = _on_grid(kspace, mask, shape)
    else:
        shape = as_shape(_image_shape(maps, shape))
        kspace, trajectory = _on_trajectory(kspace, mask, trajectory, units, shape)
    if not is_traced(kspace) and not (np.isfinite(kspace).all() and kspace.any()):
        raise ValueError("the sampled k-space holds NaN or infinity, or is zero everywhere")
    if trajectory is None and not is_traced(kspace):
        _require_centred(kspace, mask)
    if maps is not None:
        require_shape("the maps' array", maps := checked_maps(maps), (len(kspace), *shape))
    if noise is not None:
        if len(matrix := whitening(noise)) != len(kspace):
            raise ValueError(f"the noise has {len(matrix)} coils, and k-space {len(kspace)}")
        kspace, sigma = np.tensordot(matrix, kspace, 1), np.sqrt(np.mean(np.abs(noise) ** 2) / 2)
        maps = None if maps is None else np.tensordot(matrix, maps, 1)
    if is_estimated := sigma is None:
        sigma = _sigma(kspace, mask, trajectory)
    require_positive(sigma=sigma)
    if np.size(sigma) not in (1, len(kspace)):
        raise ValueError(f"sigma must be one number, or one for each coil, not {np.shape(sigma)}")
    if maps is None:
        maps = _maps(kspace, mask, trajectory, shape, float(np.mean(sigma)), real)
    sigma = sigma if is_traced(sigma) else np.asarray(sigma, float)
    weight = sigma.reshape(-1, *[1] * (kspace.ndim - 1)) ** -2
    if trajectory is None:
        operator: Any = Cartesian(maps, mask, real=real)
        weight = weight * mask
    else:
        operator = NonCartesian(maps, trajectory, real=real)
    prior = EdgePrior(support=jnp.any(operator.maps != 0, axis=0))
    obs = Measurements(
        operator, None if is_blank else kspace, weight, nonnegative=real, prior=prior
    )
    return allowing_for_misfit(obs)[0] if is_estimated else obs


def _with_coil_axis(kspace: Any, samples: int, layout: str) -> Any:
    kspace = kspace if is_traced(kspace) else np.asarray(kspace)
    if not np.iscomplexobj(kspace) or kspace.ndim not in (samples, samples + 1):
        raise ValueError(
            f"k-space must be complex, as (coil, {layout}) for one slice, not {kspace.dtype} of "
            f"shape {kspace.shape}"
        )
    return kspace.reshape(-1, *kspace.shape[-samples:])


def _on_grid(kspace: Any, mask: Any, shape: Any) -> tuple[Any, Any, Any]:
    kspace = _with_coil_axis(kspace, 2, "y, x")
    if len(kspace) > max(64, 2 * kspace.shape[2]):
        raise ValueError(f"k-space of {kspace.shape} has its coils last; move them first")
    if shape is not None and tuple(shape) != kspace.shape[1:]:
        raise ValueError(
            f"Cartesian k-space sets the image's shape, {kspace.shape[1:]}, not {shape}"
        )
    mask = checked_mask((kspace != 0).any(axis=0) if mask is None else mask, kspace.shape[1:])
    return (jnp if is_traced(kspace, mask) else np).where(mask, kspace, 0), mask, kspace.shape[1:]


def _require_centred(kspace: np.ndarray, mask: np.ndarray) -> None:
    power = np.sum(np.abs(kspace / np.abs(kspace).max()) ** 2, axis=0)
    for place in np.ix_(*(np.abs(np.arange(n) - n // 2) / n for n in mask.shape)):
        middle, edge = power[mask & (place < 0.1)], power[mask & (place > 0.4)]
        if middle.size and edge.size and edge.mean() > 10 * middle.mean():
            raise ValueError(
                "k-space peaks at its edge, so it is not centred; apply np.fft.fftshift"
            )


def _image_shape(maps: Any, shape: Any) -> Any:
    if maps is None and shape is None:
        raise ValueError("a trajectory needs the image's shape, or maps")
    require_plane(shape := np.shape(maps)[-2:] if shape is None else as_shape(shape), "MRI")
    return shape


def _on_trajectory(
    kspace: Any, mask: Any, trajectory: Any, units: str, shape: Any
) -> tuple[Any, Any]:
    if mask is not None:
        raise ValueError("give a mask or a trajectory, not both")
    require_choice("units", units, UNITS)
    if np.shape(trajectory)[-1:] == (2,):
        trajectory = trajectory / np.array([(1, 1), (2 * np.pi,) * 2, shape])[UNITS.index(units)]
    trajectory = checked_trajectory(trajectory)
    if not is_traced(trajectory) and (reach := np.abs(trajectory).max()) < LEAST_REACH:
        raise ValueError(
            f"the trajectory reaches only {reach:.3g} cycles per pixel, of 0.5: check its units, "
            "or use a smaller image"
        )
    kspace = _with_coil_axis(kspace, trajectory.ndim - 1, "the trajectory's axes")
    require_shape("k-space", kspace, (len(kspace), *trajectory.shape[:-1]))
    return kspace, trajectory


def _sigma(kspace: np.ndarray, mask: Any, trajectory: Any) -> float:
    if trajectory is None:
        places = np.argwhere(mask) / mask.shape - 0.5
        return estimate_sigma(kspace[:, mask], np.hypot(*places.T))
    return estimate_sigma(kspace.reshape(len(kspace), -1), np.hypot(*trajectory.reshape(-1, 2).T))


def _maps(
    kspace: np.ndarray, mask: Any, trajectory: Any, shape: Any, sigma: float, real: bool
) -> Any:
    maps = np.ones((1, *shape), np.complex64)
    if len(kspace) == 1 and not real:
        return maps
    if trajectory is None:
        block, echo = sampled_block(kspace, mask)
    else:
        samples = kspace.reshape(len(kspace), -1)
        block, echo = gridded_block(samples, trajectory.reshape(-1, 2), shape)
    if len(kspace) > 1:
        maps = espirit(block, shape, sigma)
    # An echo away from the centre is a ramp of phase, which a prior would take for structure.
    down, across = (
        np.exp(2j * np.pi * k * (np.arange(n) - n // 2) / n)
        for k, n in zip(echo, shape, strict=True)
    )
    return (with_phase(maps, block) if real else maps) * np.outer(down, across)
