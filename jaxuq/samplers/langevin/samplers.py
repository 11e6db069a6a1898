"""The Langevin samplers. `Langevin` lists the options that they share."""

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

    `smoothing` is the Moreau-Yosida parameter, in units of the noise squared. By default it and the
    step keep the SD of a typical pixel within a few per cent.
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
    """The unadjusted Langevin algorithm: `MYULA` for a smooth prior, where nothing is rounded."""

    def __init__(self, prior: Prior, draws: int = 64, **options: Any) -> None:
        if isinstance(prior, Positive) or not isinstance(prior, SmoothPrior):
            raise TypeError(f"ULA needs a smooth prior; use MYULA for {type(prior).__name__}")
        super().__init__(prior, draws, **options)


@pytree
class SKROCK(MYULA):
    """`MYULA`'s target, with steps up to 2 stages^2 times as long, for `stages` gradients each.

    Long steps shrink the variance of stiff modes. So by default the step is only as long as keeps a
    typical pixel's, and takes as few stages, up to 10, as keep it stable.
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

    The step is tuned to accept half, so it shortens as images grow. No gradient passes the test.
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

    If that gives the mean of the image, the target has the prior blurred by white noise of `sigma`
    times `obs.noise`. The default is a quarter, or less under a prior narrower than the noise. A
    smaller sigma is more exact, and with a learned denoiser, slower.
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
