"""The main job's calibration, which also watches for drift and scores the apertures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.calibration.calibrate import calibrate
from jaxuq.calibration.calibrated import Calibrated
from jaxuq.calibration.cases import Case
from jaxuq.core.protocols import Rule
from jaxuq.core.pytree import replace
from jaxuq.core.results import Draws
from jaxuq.radio.fluxes import Apertures
from jaxuq.radio.trial import Trial
from jaxuq.trust.drift import drift_p_value, fit_features

ALARM = 0.05  # a p-value at or under this


class Population(NamedTuple):
    skies: Any
    words: str
    is_the_users: bool = False


class Outcome(NamedTuple):
    calibrated: Calibrated
    p_values: tuple[float, ...]  # one for each population tried; none with gain errors
    flux_scores: list[Array]


@dataclass(frozen=True)
class Calibration:
    key: Array
    trial: Trial
    rule: Rule
    first: Population
    wider: Callable[[], Population]
    apertures: Apertures | None
    progress: bool

    def __call__(self, method: Any, raw: Any) -> Outcome:
        """Calibrate, and again on wider skies if `raw`, the result on the real data, stands out."""
        outcome = self._on(self.first, method, raw)
        if all(p > ALARM for p in outcome.p_values):
            return outcome
        again = self._on(self.wider(), method, raw)
        calibrated = again.calibrated
        if self.first.is_the_users:  # the larger of two scales keeps both promises
            both = jax.tree.map(jnp.maximum, calibrated.adjustment, outcome.calibrated.adjustment)
            calibrated = replace(calibrated, adjustment=both)
        return Outcome(calibrated, outcome.p_values + again.p_values, again.flux_scores)

    def measure(self, method: Any, raw: Any) -> tuple[Array, Array]:
        assert self.apertures is not None
        return self.apertures.measure(_restored(method.target, raw), self.trial.obs.noise)

    def _on(self, population: Population, method: Any, raw: Any) -> Outcome:
        obs, features, scores = self.trial.obs, [], []
        fluxes = self.apertures and self.measure(method, raw)[0]

        def watch(case: Case) -> None:
            features.append(fit_features(case.obs, case.result.draws.center))
            if self.apertures:
                restored = _restored(method.target, case.result)
                scores.append(self.apertures.scores(restored, case.truth, case.noise, fluxes))

        calibrated = calibrate(
            self.key,
            method,
            obs,
            self.trial.truths(jax.random.fold_in(self.key, 2**31 - 1), population.skies),
            self.rule,
            simulate=self.trial.simulate,
            watch=watch,
            population=population.words,
            progress=self.progress,
            devices=None if jax.default_backend() == "cpu" else jax.local_devices(),
        )
        if self.trial.gains:  # they need not be as large in the data, nor leave the same marks
            return Outcome(calibrated, (), scores)
        p_value = drift_p_value(np.array(features), fit_features(obs, raw.draws.center))
        return Outcome(calibrated, (p_value,), scores)


@jax.jit
def _restored(restore: Any, bars: Any) -> Draws:
    """The draws as they scatter about the restored image."""
    errors = jax.lax.map(restore, bars.draws.images - bars.draws.center)
    return Draws(bars.center, bars.center + errors, bars.draws.status)
