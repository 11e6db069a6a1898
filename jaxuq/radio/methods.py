"""The ways in which the main job can make an image and its raw error bars."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.calibration.calibrated import Calibrated
from jaxuq.core.protocols import Observation, Reconstructor, Sampler, Uncertainty
from jaxuq.core.pytree import pytree
from jaxuq.core.results import Estimate, Interval
from jaxuq.core.status import MethodFailed
from jaxuq.defaults import default_prior
from jaxuq.intervals.summaries import Spread
from jaxuq.observations.convolution import Convolution
from jaxuq.radio.noise import Fit
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.plug_and_play import PnP
from jaxuq.samplers.bootstrap import Bootstrap
from jaxuq.shipped import pretrained

MODEL_BASED = "bootstrap"
STEPS = (150, 300, 600)  # the first that leaves the restored image within the noise is used
DRAWS, DRAW_STEPS = 16, 15
NETWORK_DRAWS = 8
FLOOR = 0.5  # under the raw widths, times the noise
SLACK = 0.25  # of chi-squared over the model-based image's, for each number that could be fitted
LEFT_OVER = 10.0  # times the noise, over the peak of its residual


class Method(NamedTuple):
    bars: Uncertainty  # for the restored image
    estimate: Callable[[Array, Observation], Estimate]  # the model that they are centred on
    sampler: Callable[[int], Sampler] | None  # of so many draws


class Setting(NamedTuple):
    fit: Fit
    restore: Convolution
    noise_gain: float  # of `restore`

    def spread(self, sampler: Sampler) -> Spread:
        return Spread(sampler, target=self.restore, floor=FLOOR / self.noise_gain)


@pytree
class Restored:
    """Bars on pixels, convolved with the beam. They are too wide until they are calibrated."""

    method: Uncertainty
    target: Convolution

    @jax.jit
    def __call__(self, key: Array, obs: Observation) -> Interval:
        bars = self.method(key, obs)
        widen = lambda width: jnp.hypot(self.target(width), FLOOR * obs.noise)
        return Interval(self.target(bars.center), widen(bars.below), widen(bars.above), bars.status)


def fixed_steps(prior: Any, steps: int) -> MAP:
    return MAP(prior, tolerance=0, max_steps=steps)


def run(
    name: str,
    setting: Setting,
    key: Array,
    calibration: Callable[[Uncertainty], Calibrated],
    samples: int,
) -> tuple[Array, Calibrated, Interval, list[Array]]:
    """The model, the calibrated method, its interval, and `samples` restored draws.

    Raises:
        MethodFailed: It failed, or it is a network that cannot stand in for the model-based method.
    """
    method, obs = METHODS[name](setting), setting.fit.compressed
    estimate = method.estimate(key, obs)
    if name != MODEL_BASED:
        _require_fit(estimate, setting.fit)
    calibrated = calibration(method.bars)
    if name != MODEL_BASED and (failures := calibrated.guarantee.failures):
        raise MethodFailed(f"{failures} calibration skies were outside its range")
    bars = calibrated(key, obs)
    bars.status.check()
    if not samples or method.sampler is None:
        return estimate.image, calibrated, bars, []
    draws = method.sampler(samples)(key, obs)
    draws.status.check()
    return estimate.image, calibrated, bars, [*map(setting.restore, draws.images)]


def _require_fit(estimate: Estimate, fit: Fit) -> None:
    if estimate.status.outside_range:
        raise MethodFailed("the data are outside the range that it was trained on")
    estimate.status.check()
    obs, images = fit.measurements, (estimate.image, fit.model)
    found, reference = (float(obs.chi2(image)) for image in images)
    if found > reference + SLACK * min(float(obs.dof), estimate.image.size):
        raise MethodFailed(
            f"its image does not fit the data (chi-squared {found / reference:.3g} times as large)"
        )
    found, reference = (float(abs(obs.residual(image)).max() / obs.noise) for image in images)
    if found > reference + LEFT_OVER:
        raise MethodFailed(f"its image does not fit the data (a residual of {found:.0f} sigma)")


def _bootstrap(setting: Setting, solve: Reconstructor, draws: int, refine: Any = None) -> Method:
    sampler = functools.partial(Bootstrap, solve, refine=refine)
    return Method(setting.spread(sampler(draws)), lambda _, obs: solve(obs), sampler)


def _by_map(prior: Any, setting: Setting) -> Method:
    solver = functools.partial(fixed_steps, prior)
    return _bootstrap(setting, solver(_steps_needed(prior, setting)), DRAWS, solver(DRAW_STEPS))


def _steps_needed(prior: Any, setting: Setting) -> int:
    obs = setting.fit.compressed
    restored = lambda steps: setting.restore(fixed_steps(prior, steps)(obs).image) / obs.noise
    before = np.asarray(restored(STEPS[0]))
    for steps in STEPS[:-1]:
        after = np.asarray(restored(2 * steps))
        on_source = after >= min(10, after.max())
        if np.mean((after - before)[on_source] ** 2) < 1:
            return steps
        before = after
    return STEPS[-1]


def _network(name: str, setting: Setting) -> Method:
    return _bootstrap(setting, pretrained(name), NETWORK_DRAWS)


def _plug_and_play(setting: Setting) -> Method:
    solver = lambda steps: PnP(pretrained("radio-denoiser"), tolerance=0, max_steps=steps)
    return _bootstrap(setting, solver(80), NETWORK_DRAWS, solver(20))


def _generative(setting: Setting) -> Method:
    sampler = pretrained("radio-gan").with_draws
    bars = setting.spread(sampler(NETWORK_DRAWS))
    return Method(bars, functools.partial(_center, bars.sampler), sampler)


def _quantiles(setting: Setting) -> Method:
    method = pretrained("radio-quantiles")
    return Method(Restored(method, setting.restore), functools.partial(_center, method), None)


def _center(method: Any, key: Array, obs: Observation) -> Estimate:
    result = method(key, obs)
    return Estimate(result.center, result.status)


METHODS: dict[str, Callable[[Setting], Method]] = {
    "gan": _generative,
    "quantiles": _quantiles,
    MODEL_BASED: lambda setting: _by_map(default_prior(setting.fit.compressed), setting),
    "gunet": functools.partial(_network, "radio-gunet"),
    "unrolled": functools.partial(_network, "radio-unrolled"),
    "unet": functools.partial(_network, "radio-unet"),
    "pnp": _plug_and_play,
    "ridge": lambda setting: _by_map(pretrained("radio-ridge"), setting),
}
DEFAULT = MODEL_BASED  # the GAN is as tight, but adds a faint glow where the array is blind
