"""The ways in which the main job can make an image and its raw error bars."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.calibration.calibrated import Calibrated
from jaxuq.core.protocols import Observation, Reconstructor, Sampler, Uncertainty
from jaxuq.core.pytree import pytree, replace
from jaxuq.core.results import Draws, Estimate, Interval
from jaxuq.core.status import MethodFailed, Status
from jaxuq.defaults import default_cycles, default_prior, fixed_steps
from jaxuq.intervals.summaries import Spread
from jaxuq.observations.compressed import Compressed
from jaxuq.operators.convolution import Convolution
from jaxuq.radio.between_pixels import pedestal, raised
from jaxuq.radio.job_calibration import Calibration, Outcome
from jaxuq.radio.noise import Fit
from jaxuq.reconstructors.major_cycles import MajorCycles
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.plug_and_play import PnP
from jaxuq.samplers.bootstrap import Bootstrap
from jaxuq.shipped import pretrained

MODEL_BASED = "bootstrap"
STEPS = (150, 300, 600)  # the first that leaves the restored image within the noise is used
DRAWS, DRAW_STEPS = 16, 15
NETWORK_DRAWS = 8
FLOOR = 1.0  # under the raw widths, times the noise, which the residual brings
SLACK = 0.25  # of chi-squared over the model-based image's, for each number that could be fitted
LEFT_OVER = 10.0  # times the noise, over the peak of its residual


class Method(NamedTuple):
    bars: Any  # an Uncertainty for the restored image, that gives `Explained` intervals
    sampler: Callable[[int], Sampler] | None  # of so many draws


class Setting(NamedTuple):
    fit: Fit
    restore: Convolution
    noise_gain: float  # of `restore`

    @property
    def near(self) -> Compressed:
        """About the model, and cheap to apply."""
        return self.fit.compressed.approximate

    def spread(self, sampler: Sampler) -> WithResidual:
        floor = FLOOR / self.noise_gain
        return WithResidual(ExplainedSpread(sampler, target=self.restore, floor=floor))


@pytree
class Explained(Interval):
    """With the draws of the model that it came from."""

    _: KW_ONLY
    draws: Draws


@pytree
class ExplainedSpread(Spread):
    __init__ = Spread.__init__

    def __call__(self, key: Array, obs: Observation) -> Explained:
        draws = self.sampler(key, obs)
        return Explained(**vars(self.summarise(draws, obs.noise)), draws=draws)


@pytree
class Restored:
    """Bars on pixels, convolved with the beam. They are too wide until they are calibrated."""

    method: Uncertainty
    target: Convolution

    @jax.jit
    def __call__(self, key: Array, obs: Observation) -> Explained:
        bars = self.method(key, obs)
        below, above = (
            jnp.hypot(self.target(w), FLOOR * obs.noise) for w in (bars.below, bars.above)
        )
        draws = Draws(bars.center, bars.center[None], bars.status)
        return Explained(self.target(bars.center), below, above, bars.status, draws=draws)


@pytree
class WithResidual:
    """Adds the residual to the centre. A prior shrinks faint points; this gives their flux back."""

    method: Any
    relative: float = 0.0  # an error of the flux scale, which joins the widths
    cycles: MajorCycles | None = None  # for a wide field: the method runs where they end
    rough: MAP | None = None  # for points between pixels: its image gives the method a pedestal

    @property
    def target(self) -> Convolution:
        return self.method.target

    def __call__(self, key: Array, obs: Any) -> Explained:
        if not isinstance(obs, Compressed) and (self.cycles or self.rough):
            obs = obs.compress(key)
        seen, status = self.cycles.settle(obs) if self.cycles else (obs, Status())
        if self.rough:
            base = pedestal(self.rough(seen).image)
            start, seen = seen.anchor + base, raised(obs, base)
            seen, status = self.cycles.settle(seen, start) if self.cycles else (seen, status)
        bars = self.method(key, seen)
        center, draws = bars.center + seen.residual(bars.draws.center), bars.draws
        if self.rough:
            center -= self.target(base)
            draws = Draws(draws.center - base, draws.images - base, draws.status)
        below, above = (jnp.hypot(w, self.relative * center) for w in (bars.below, bars.above))
        return Explained(center, below, above, bars.status | status, draws=draws)


@pytree
class FromAnchor:
    solver: Any

    def __call__(self, obs: Any) -> Estimate:
        return self.solver(obs, obs.anchor)


class Found(NamedTuple):
    model: Array
    bars: Interval
    outcome: Outcome
    samples: list[Array]  # restored
    fluxes: tuple[Array, Array] | None  # and their raw widths


def run(name: str, setting: Setting, key: Array, calibration: Calibration, samples: int) -> Found:
    """Raises `MethodFailed` if it fails, or is a network that cannot stand in for the MAP."""
    method, trial, obs = METHODS[name](setting), calibration.trial, setting.near
    base, relative = setting.fit.base, trial.gains.on_flux if trial.gains else 0.0
    rough = None if base is None else fixed_steps(default_prior(obs), STEPS[0])
    plain = replace(method.bars, relative=relative, rough=rough)
    whole = _after_cycles(plain, obs) if setting.fit.compressed.has_approximation else plain
    # Where the trial's form is the approximate one, the fit has run the cycles already.
    raw = (whole if trial.data is not None else replace(whole, cycles=None))(key, trial.whole)
    if name != MODEL_BASED:
        _require_fit(Estimate(raw.draws.center, raw.status), setting)
    raw.status.check()
    if trial.data is not None:
        outcome = calibration(whole, raw)
    else:  # such simulations are anchored at their truth, where no solver may start
        tried = replace(plain, method=replace(plain.method, target=trial.restore))
        outcome = calibration(tried, raw if trial.obs is trial.whole else tried(key, trial.obs))
    promise = outcome.calibrated.guarantee
    promise = replace(promise, shape=obs.shape, remark=promise.remark + trial.remark)
    calibrated = Calibrated(whole, outcome.calibrated.adjustment, promise, setting.restore)
    outcome = outcome._replace(calibrated=calibrated)
    if name != MODEL_BASED and (failures := outcome.calibrated.guarantee.failures):
        raise MethodFailed(f"{failures} calibration skies were outside its range")
    restored = []
    if samples and method.sampler is not None:
        base = 0 * obs.anchor if base is None else base
        draws = method.sampler(samples)(key, raised(obs, base))
        draws.status.check()
        restored = [setting.restore(image - base) for image in draws.images]
    bars = outcome.calibrated.adjustment(raw, obs.noise)
    fluxes = calibration.measure(method.bars, raw) if calibration.apertures else None
    return Found(raw.draws.center, bars, outcome, restored, fluxes)


def _after_cycles(bars: WithResidual, obs: Compressed) -> WithResidual:
    """For a wide field. A solver goes on from where the cycles end, as only there is it exact."""
    bars = replace(bars, cycles=default_cycles(obs))
    sampler = getattr(bars.method, "sampler", None)
    if not isinstance(sampler, Bootstrap) or sampler.refine is None:
        return bars
    sampler = replace(sampler, reconstructor=FromAnchor(sampler.reconstructor))
    return replace(bars, method=replace(bars.method, sampler=sampler))


def _require_fit(estimate: Estimate, setting: Setting) -> None:
    if estimate.status.outside_range:
        raise MethodFailed("the data are outside the range that it was trained on")
    estimate.status.check()
    obs, images = setting.near, (estimate.image, setting.fit.model)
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
    return Method(setting.spread(sampler(draws)), sampler)


def _by_map(prior: Any, setting: Setting) -> Method:
    solver = functools.partial(fixed_steps, prior)
    return _bootstrap(setting, solver(_steps_needed(prior, setting)), DRAWS, solver(DRAW_STEPS))


def _steps_needed(prior: Any, setting: Setting) -> int:
    obs = setting.near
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
    return Method(setting.spread(sampler(NETWORK_DRAWS)), sampler)


def _quantiles(setting: Setting) -> Method:
    return Method(WithResidual(Restored(pretrained("radio-quantiles"), setting.restore)), None)


METHODS: dict[str, Callable[[Setting], Method]] = {
    "gan": _generative,
    "quantiles": _quantiles,
    MODEL_BASED: lambda setting: _by_map(default_prior(setting.near), setting),
    "gunet": functools.partial(_network, "radio-gunet"),
    "unrolled": functools.partial(_network, "radio-unrolled"),
    "unet": functools.partial(_network, "radio-unet"),
    "pnp": _plug_and_play,
    "ridge": lambda setting: _by_map(pretrained("radio-ridge"), setting),
}
