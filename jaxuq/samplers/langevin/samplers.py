"""The Langevin samplers. `MYULA` lists the options that they share."""

from typing import Any

from jaxuq.core.checks import require_count, require_positive
from jaxuq.core.protocols import Denoiser, Observation, Prior, SmoothPrior
from jaxuq.core.pytree import assign, pytree, replace, static
from jaxuq.core.results import Estimate
from jaxuq.priors.positive import Positive
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.plug_and_play import PnP
from jaxuq.reconstructors.problem import Problem
from jaxuq.samplers.finest import finest_scale
from jaxuq.samplers.langevin.chains import Langevin
from jaxuq.samplers.langevin.denoiser_score import DenoiserScore
from jaxuq.samplers.langevin.kernels import Chebyshev, Euler, Kernel, Metropolis, stable_step
from jaxuq.samplers.langevin.target import Metric, Potential

START_STEPS = 500  # at most
STAGES = 10


@pytree
class MYULA(Langevin):
    """Euler steps on the posterior with its kinks rounded (Durmus, Moulines and Pereyra 2018).

    x <- x - h M gradient(x) + sqrt(2 h M) Z, for a preconditioner M and the gradient of chi2 / 2
    plus the Moreau-Yosida envelope of g. Chains run side by side from the MAP image, and give
    `Chains`. By default the smoothing and the step keep the SD of a typical pixel within a few per
    cent.

    Args:
        draws: Images to keep.
        smoothing: The Moreau-Yosida parameter, in units of the noise squared.

    Keyword Args:
        chains: How many, and at least 2. The default is 4.
        stride: Recorded states for each image kept, by default 1. All count in the moments and
            quantiles.
        step: h, in units of 1 / L, L being the greatest curvature. By default it is tuned in
            burn-in.
        thinning: Steps between recorded states. By default as many as make them nearly independent.
        max_thinning: A limit on that, by default 4096. Burn-in ends at about twice as many steps.
        precondition: Whether M evens out the curvature in the Fourier domain, as it does by
            default.
        quantiles: Levels to track, such as (0.05, 0.95). They take the memory of 49 images, and
            reach no further into a tail than the recorded states do.
        progress: Whether to report progress.
    """

    start: MAP
    smoothing: Any

    def __init__(
        self, prior: Prior, draws: int = 64, *, smoothing: float | None = None, **options: Any
    ) -> None:
        require_positive(smoothing=smoothing)
        super().__init__(draws, **options)
        assign(self, start=MAP(prior, max_steps=START_STEPS), smoothing=smoothing)

    def _prepare(self, obs: Observation) -> tuple[Kernel, Estimate]:
        problem = Problem.of(obs, self.start.prior, obs.noise)
        return self._kernel(Potential.of(problem, self.smoothing)), self.start(obs)

    def _kernel(self, potential: Potential) -> Kernel:
        return Euler(potential, Metric.of(potential, self.precondition))


@pytree
class ULA(MYULA):
    """The unadjusted Langevin algorithm: `MYULA` for a smooth prior, where nothing is rounded.

    x <- x - h M gradient(x) + sqrt(2 h M) Z (Roberts and Tweedie 1996). The options are those of
    `MYULA`.
    """

    def __init__(self, prior: Prior, draws: int = 64, **options: Any) -> None:
        if isinstance(prior, Positive) or not isinstance(prior, SmoothPrior):
            raise TypeError(f"ULA needs a smooth prior; use MYULA for {type(prior).__name__}")
        super().__init__(prior, draws, **options)


@pytree
class SKROCK(MYULA):
    """`MYULA`'s target, with steps up to 2 stages^2 times as long, for `stages` gradients each.

    A step is a Chebyshev recurrence of `stages` Euler-like stages that share one noise (Pereyra,
    Vargas Mieles and Zygalakis 2020). Long steps shrink the variance of stiff modes. So by default
    the step is only as long as keeps a typical pixel's, and takes as few stages, up to 10, as keep
    it stable. The other options are those of `MYULA`, but `max_thinning` is 512 by default.
    """

    stages: int | None = static()

    def __init__(
        self, prior: Prior, draws: int = 64, *, stages: int | None = None, **options: Any
    ) -> None:
        require_count("stages", STAGES if stages is None else stages, 2)
        assign(self, stages=stages)
        super().__init__(prior, draws, **{"max_thinning": 512} | options)

    def _step_limit(self) -> float:
        return stable_step(self.stages or STAGES)

    def _kernel(self, potential: Potential) -> Kernel:
        metric = Metric.of(potential, self.precondition)
        return Chebyshev(potential, metric, self.stages or STAGES, self.stages is not None)


@pytree
class ProximalMALA(MYULA):
    """`MYULA`'s step with a Metropolis test, which makes it exact (Pereyra 2016).

    A move from x to x' is accepted with chance min(1, exp(U(x) - U(x')) q(x', x) / q(x, x')), where
    U = chi2 / 2 + g keeps its kinks and q(a, b) is the density of a step from a to b. The step is
    tuned to accept half, so it shortens as images grow. No gradient passes the test. The options
    are those of `MYULA`.
    """

    def __init__(self, prior: Prior, draws: int = 64, **options: Any) -> None:
        super().__init__(prior, draws, **options)

    def _step_limit(self) -> float:
        return float("inf")

    def _kernel(self, potential: Potential) -> Kernel:
        potential = replace(potential, wall=None)
        precondition = self.precondition and not potential.problem.positive
        return Metropolis(potential, Metric.of(potential, precondition))


@pytree
class PnPULA(Langevin):
    """Euler steps with the prior's gradient taken from a denoiser (Laumont et al. 2022).

    That gradient is (x - denoiser(x, s)) / s^2, with s = `sigma` times `obs.noise`. If the denoiser
    gives the mean of the image, the target has the prior blurred by white noise of rms s. The
    default sigma is a quarter, or less under a prior narrower than the noise. A smaller one is more
    exact, and with a learned denoiser, slower. The other options are those of `MYULA`, without
    `smoothing`.
    """

    start: PnP
    sigma: Any

    def __init__(
        self, denoiser: Denoiser, draws: int = 64, *, sigma: float | None = None, **options: Any
    ) -> None:
        require_positive(sigma=sigma)
        super().__init__(draws, **options)
        assign(self, start=PnP(denoiser, strength=1.0, max_steps=START_STEPS), sigma=sigma)

    def _prepare(self, obs: Observation) -> tuple[Kernel, Estimate]:
        problem, start = Problem.of(obs, self.start.method.prior, obs.noise), self.start(obs)
        image = start.image / obs.noise
        sigma = finest_scale(image) / 4 if self.sigma is None else self.sigma
        score = DenoiserScore.near(problem.prior, sigma, image)
        potential = Potential(problem, score, None)
        return Euler(potential, Metric.of(potential, self.precondition)), start
