"""Primal-dual splitting (Condat 2013; Vu 2013), preconditioned in the Fourier domain."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.arrays import filter_image, vary_like
from jaxuq.core.checks import require_positive
from jaxuq.core.loop import Stop, implicit, iterate
from jaxuq.core.protocols import AnalysisPrior, Shape, dirty_image
from jaxuq.core.pytree import pytree
from jaxuq.core.status import Status
from jaxuq.reconstructors.gradients import brightness
from jaxuq.reconstructors.operator_norm import Whitened, operator_norm
from jaxuq.reconstructors.problem import FLOOR, Problem

STEP = 20.0  # of the dual variables, over the image's peak in units of the noise
RELAXATION = 1.45  # up to 1.5 converges
SPECTRUM_FLOOR = 0.3  # the spectrum is blurred


@pytree
class PrimalDual:
    """x' = x - P^-1 (gradient + K^T u); u <- prox(u + step K (2 x' - x)), for g(x) = h(K x).

    This is the splitting of Condat (2013) and Vu (2013), over-relaxed, and prox is that of h's
    conjugate. It needs no proximal map of g itself. P is diagonal in the Fourier domain, and scaled
    to bound the data term's Hessian plus step K^T K. Positivity has a dual variable of its own.
    `step` is in units of the noise, and by default follows the brightness.
    """

    step: float | None = None
    tolerance: ClassVar[float] = 2e-3

    def __post_init__(self) -> None:
        require_positive(step=self.step)

    def __call__(self, problem: Problem, start: Array, stop: Stop) -> tuple[Array, Status]:
        fixed = lax.stop_gradient(problem)
        size: Any = lax.stop_gradient(self.step)
        if size is None:
            size = STEP / brightness(fixed.obs, dirty_image(fixed.obs))
        response = _preconditioner(fixed, size)
        change = lambda problem, point: point - _step(problem, point, size, response)
        duals = [0 * term.analyse(start) for term in _terms(fixed)]
        first = vary_like(jnp.concatenate([start[None], *duals]), problem)
        step = lambda point: point - RELAXATION * change(fixed, point)
        point, status = iterate(step, first, stop, lambda point: point[0], floor=FLOOR)

        def solve(matvec: Callable[[Array], Array], b: Array) -> Array:
            return iterate(lambda z: z + RELAXATION * (b - matvec(z)), b, stop, lambda z: z)[0]

        return problem.project(implicit(lambda p: change(problem, p), point, solve)[0]), status


@dataclass(frozen=True)
class _Direct:
    """A term with a proximal map, as h(K x) with K = I."""

    prox: Callable[[Array, Any], Array]

    def analyse(self, x: Array) -> Array:
        return x[None]

    def synthesise(self, u: Array) -> Array:
        return u[0]

    def power(self, shape: Shape) -> Array:
        return jnp.ones(shape)

    def dual_prox(self, u: Array, step: Any) -> Array:
        return u - step * self.prox(u[0] / step, 1 / step)


def _terms(problem: Problem) -> list[Any]:
    terms = []
    if (prior := problem.prior) is not None:
        terms.append(prior if isinstance(prior, AnalysisPrior) else _Direct(prior.prox))
    return terms + [_Direct(lambda x, _: problem.project(x))] * problem.positive


def _step(problem: Problem, point: Array, size: ArrayLike, response: Array) -> Array:
    x, terms = point[0], _terms(problem)
    ends = itertools.accumulate((len(term.analyse(x)) for term in terms), initial=1)
    pairs = [
        (term, point[a:b]) for term, (a, b) in zip(terms, itertools.pairwise(ends), strict=True)
    ]
    move = filter_image(problem.descent(x) - sum(term.synthesise(u) for term, u in pairs), response)
    duals = [term.dual_prox(u + size * term.analyse(x + 2 * move), size) for term, u in pairs]
    return jnp.concatenate([(x + move)[None], *duals])


def _preconditioner(problem: Problem, size: Any) -> Array:
    """The frequency response of P^-1."""
    obs = problem.obs
    power = sum(term.power(obs.shape) for term in _terms(problem))
    response = 1 / (obs.spectrum() + SPECTRUM_FLOOR + size * power)
    return response / operator_norm(Whitened(obs, size * power, response))
