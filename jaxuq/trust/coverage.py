"""Does the truth look like one more of a method's draws?"""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from scipy.special import erf, ndtri

from jaxuq.calibration.calibrate import BANDS, SOURCE
from jaxuq.calibration.calibrated import named_bands
from jaxuq.calibration.cases import Case, Cases
from jaxuq.core.checks import require_positive, require_probability, require_shape
from jaxuq.core.protocols import Observation, Prior, dirty_image
from jaxuq.core.results import Draws, Estimate, Interval
from jaxuq.credible.region import region_about
from jaxuq.priors.rough import deconvolved
from jaxuq.trust.curves import LEVELS, Report, Tally

GLOBAL = ("ball", "HPD", "TARP")
STAND_INS = 19  # draws that stand in for an interval in the global tests


def check_coverage(
    cases: Cases,
    level: float = 0.9,
    *,
    regions: Mapping[str, Any] | None = None,
    bands: Sequence[float] = BANDS,
    prior: Prior | None = None,
    references: Any = None,
    significance: float = 0.05,
    seed: int = 0,
) -> Report:
    """Test draws or intervals on `Simulations` or `Predictions`, pixel by pixel and as a whole.

    For a statistic t and S draws, the rank (#{t(draw) < t(truth)} + uniform) / (S + 1) is uniform
    if the draws are exact. t is each pixel, the distance from the mean (ball), the negative log
    posterior (HPD), or the distance from a reference (TARP; Lemos et al. 2023).

    Draws must rank the truth uniformly at every level. Intervals must cover `level` of the pixels;
    their other levels and the global tests take them as independent Gaussians, and do not count.

    Args:
        regions: Masks by name, each to be tested apart.
        bands: Edges of brightness, in units of the noise, if that is known.
        prior: For the HPD test, which ranks by the posterior density. It needs `Simulations`.
        references: For TARP, one image for each case, that depends on its data but not on its truth
            or draws. For `Simulations` the default is the data, roughly deconvolved.
        significance: The chance that a faultless method fails any test.
    """
    if not isinstance(cases, Cases):
        raise TypeError(f"give Simulations or Predictions, not a {type(cases).__name__}")
    require_probability(level=level, significance=significance)
    if len(cases) < 2 or (references is not None and len(references) != len(cases)):
        raise ValueError("there must be at least 2 images, and a reference for each if any")
    require_positive(bands=tuple(bands))
    nominal = np.union1d(LEVELS, [level])

    def judge(index: int, case: Case) -> Any:
        rng, result = np.random.default_rng([seed, index]), jax.device_get(case.result)
        if not isinstance(result, Draws | Interval):
            raise TypeError(
                f"the method must return Draws or an Interval, not {type(result).__name__}"
            )
        truth = np.asarray(case.truth, float)
        if isinstance(result, Draws):
            draws = np.asarray(result.images, float)
            needed = np.abs(2 * _rank(rng, truth, draws) - 1)
            # Like the ball's centre, this treats truth and draws alike, or exact ones would fail.
            brightness = (draws.sum(axis=0) + truth) / (len(draws) + 1)
        else:
            needed, draws = _as_gaussian(rng, result, truth, level)
            brightness = result.center
        groups = _groups(case, brightness, bands, regions or {}, isinstance(result, Interval))
        found = {name: needed[mask] for name, mask in groups.items()}
        reference = _reference(case, cases.shape) if references is None else references[index]
        statistics = _statistics(case, np.concatenate([truth[None], draws]), prior, reference)
        found |= {name: _rank(rng, t[:1], t[1:, None]) for name, t in statistics.items()}
        # An infinite width is no failure, but has no stand-ins to rank the truth among.
        is_finite = np.isfinite(draws).all()
        failed = any(map(np.any, jax.tree.leaves(result.status)))
        values = draws if isinstance(result, Draws) else np.asarray(result.center)
        failed |= not np.isfinite(values).all()
        if not (is_finite or failed):
            found = {name: v for name, v in found.items() if name not in GLOBAL}
        shares = lambda v: np.searchsorted(np.sort(v), nominal, "right") / v.size * (not failed)
        rows = {name: (shares(v), v.size) if v.size else None for name, v in found.items()}
        radii = statistics["ball"][0], np.median(statistics["ball"][1:])
        return rows, radii, failed, isinstance(result, Draws)

    tallies: dict[str, Tally] = collections.defaultdict(lambda: Tally(nominal))
    ratios, failures, are_draws = [], 0, True
    for rows, (distance, expected), failed, are_draws in cases.map(judge):  # noqa: B007
        for name, row in rows.items():
            tally = tallies[name]
            if row is not None:
                tally.add(*row)
        failures += failed
        ratios.append(distance / expected if expected > 0 and not failed else np.inf)
    tallies = {name: tally for name, tally in tallies.items() if tally.images}
    promised = tuple(name for name in tallies if are_draws or name not in GLOBAL)
    each = significance / len(promised)
    curves = {name: tally.curve(each, level, are_draws) for name, tally in tallies.items()}
    return Report(curves, promised, float(np.median(ratios)), failures)


def _rank(rng: np.random.Generator, truth: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Uniform on (0, 1) if the truth is one more draw, ties and all."""
    below, equal = (draws < truth).sum(axis=0), (draws == truth).sum(axis=0)
    return (below + rng.random(truth.shape) * (1 + equal)) / (len(draws) + 1)


def _as_gaussian(rng: np.random.Generator, bars: Any, truth: np.ndarray, level: float) -> Any:
    """The least level at which each value would be covered, and draws."""
    reach, white = ndtri((1 + level) / 2), rng.standard_normal((STAND_INS, *truth.shape))
    needed = erf(np.asarray(bars.score(truth), float) * reach / np.sqrt(2))
    return needed, bars.center + np.where(white < 0, bars.below, bars.above) * white / reach


def _groups(
    case: Case, brightness: Any, edges: Sequence[float], regions: Mapping[str, Any], source: bool
) -> dict[str, np.ndarray]:
    groups = {"all pixels": np.ones(np.shape(brightness), bool)}
    if case.noise is not None and (case.obs is None or case.obs.shape == np.shape(brightness)):
        groups |= named_bands(np.abs(brightness) / float(case.noise), sorted(edges))
        if source:  # even exact draws need not cover where the truth is known to be bright
            groups["on source"] = np.abs(np.asarray(case.truth)) > SOURCE * float(case.noise)
    for name, mask in regions.items():
        require_shape(f"region {name!r}", mask, np.shape(brightness))
        if not np.any(mask):
            raise ValueError(f"region {name!r} is empty")
        groups[f"region {name}"] = np.asarray(mask, bool)
    return groups


@np.errstate(invalid="ignore")  # of infinite widths
def _statistics(case: Case, images: np.ndarray, prior: Any, reference: Any) -> dict[str, Any]:
    """Of the truth, which is first, and of each draw."""
    distances = lambda point: np.linalg.norm((images - point).reshape(len(images), -1), axis=1)
    found = {"ball": distances(images.mean(axis=0))}
    if prior is not None:
        if case.obs is None or case.obs.shape != images.shape[1:]:
            raise ValueError("the HPD test needs Simulations of whole images")
        found["HPD"] = np.asarray(_potentials(prior, case.obs, images.astype(case.obs.dtype)))
    if reference is not None:
        require_shape("a reference", reference, images.shape[1:])
        found["TARP"] = distances(np.asarray(reference))
    return found


def _reference(case: Case, shape: tuple[int, ...]) -> Any:
    return None if case.obs is None or np.shape(case.truth) != shape else _rough_image(case.obs)


@jax.jit
def _rough_image(obs: Observation) -> Any:
    return deconvolved(dirty_image(obs), obs.spectrum(), 0.1)


@jax.jit
def _potentials(prior: Any, obs: Observation, images: Any) -> Any:
    """Less that of their mean, which keeps the digits."""
    region = region_about(Estimate(images.mean(axis=0)), prior, obs)
    return jax.lax.map(region.excess, images)
