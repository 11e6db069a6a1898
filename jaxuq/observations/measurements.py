"""An observation that keeps its data."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.arrays import divide, dot, floating, rms, root, vary_like, white_noise
from jaxuq.core.checks import require_shape
from jaxuq.core.protocols import (
    CompressibleOperator,
    FourierOperator,
    Operator,
    SpectralOperator,
    is_linear,
    require_linear,
)
from jaxuq.core.pytree import assign, is_traced, pytree, replace, static
from jaxuq.observations.compressed import Compressed, NoiseBank
from jaxuq.operators.convolution import Convolution, circulant_spectrum

PROBES = 16  # random images that measure an operator with no closed forms


@pytree
class Measurements:
    """The Observation y = A x + Gaussian noise.

    `weight` is 1 / variance of each real component of `data`, and broadcasts against it. Samples
    of zero weight are ignored whatever they hold, so ragged batches can be padded. Set
    `nonnegative` if the image cannot be negative, and `prior` if it is not a radio sky;
    `reconstruct` then uses them. With no `data` it is an instrument, ready to `simulate`.
    """

    operator: Any
    data: Array
    precision: Array  # 1 / SD: unlike the weight, it fits in float32 whenever the data do
    noise: Array
    nonnegative: bool = static()
    prior: Any = None

    def __init__(
        self,
        operator: Operator,
        data: Any = None,
        weight: Any = None,
        *,
        nonnegative: bool = False,
        prior: Any = None,
    ) -> None:
        if jax.tree_util.all_leaves([operator]):
            raise TypeError("the operator must be a pytree: use jaxuq.Linear or @jaxuq.pytree")
        if weight is None:
            raise TypeError("give the weight of the data: 1 / sigma^2, for noise of SD sigma")
        if nonnegative and _is_complex(operator):
            raise ValueError("a complex image cannot be nonnegative")
        dtype = jnp.result_type(complex if _is_complex(operator) else float)
        image = jax.ShapeDtypeStruct(operator.shape, dtype)
        model = jax.eval_shape(_forward, operator, image)
        data = np.zeros(model.shape, model.dtype) if data is None else data
        require_shape("the data", data, model.shape)
        if np.iscomplexobj(data) and not jnp.issubdtype(model.dtype, jnp.complexfloating):
            raise ValueError("the data are complex, but the operator's output is real")
        data, precision = _clean(data, weight)
        data = jnp.asarray(data, model.dtype)
        precision = jnp.asarray(precision, jnp.finfo(model.dtype).dtype)
        noise = _noise(_linear_part(operator), precision)
        if not is_traced(noise) and not 0 < float(noise) < math.inf:
            raise ValueError("the operator measures nothing, or the noise is outside float range")
        assign(self, operator=operator, data=data, precision=precision, noise=noise)
        assign(self, nonnegative=nonnegative, prior=prior)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.operator.shape

    @property
    def dtype(self) -> Any:
        return jnp.result_type(self.precision, complex if _is_complex(self.operator) else float)

    @property
    def is_convolution(self) -> bool:
        return isinstance(self.operator, FourierOperator)

    @property
    def is_linear(self) -> bool:
        return is_linear(self.operator)

    @property
    def is_compressible(self) -> bool:
        return isinstance(self.operator, FourierOperator | CompressibleOperator)

    @property
    def weight(self) -> Array:
        return self.precision**2

    @property
    def dof(self) -> Array:
        return jnp.count_nonzero(self.precision) * (2 if jnp.iscomplexobj(self.data) else 1)

    @jax.jit
    def chi2(self, x: Array) -> Array:
        misfit = self.precision * (self.data - self.operator.forward(floating(x)))
        return dot(misfit, misfit)

    @jax.jit
    def normal(self, x: Array) -> Array:
        operator = _linear_part(self.operator)
        return operator.adjoint(self._unit_weight * operator.forward(x))

    @jax.jit
    def residual(self, x: Array) -> Array:
        operator = self.operator
        adjoint = operator.adjoint if self.is_linear else functools.partial(operator.pull_back, x)
        return adjoint(self._unit_weight * (self.data - operator.forward(floating(x))))

    @jax.jit
    def simulate(self, key: Array, x: Array) -> "Measurements":
        noise = divide(_white_noise(key, self.precision, self.data.dtype), self.precision)
        return replace(self, data=self.operator.forward(floating(x)) + noise)

    def rescale(self, s: ArrayLike) -> Measurements:
        operator = self.operator if self.is_linear else self.operator.rescale(s)
        scaled = replace(self, operator=operator, data=self.data / s, precision=self.precision * s)
        return replace(scaled, noise=self.noise / s, prior=self.prior and self.prior.rescale(s))

    def coarsen(self) -> Measurements:
        """Roughly this problem at half the resolution, if the operator has a `coarser` form."""
        unit = float(self.precision.max())
        operator, data, weight = self.operator.coarser(self.data, (self.precision / unit) ** 2)
        weight = np.asarray(weight, float) * unit**2
        return Measurements(operator, data, weight, nonnegative=self.nonnegative, prior=self.prior)

    def noisier(self, factor: ArrayLike) -> Measurements:
        """The same data, with their noise taken to be `factor` times as large."""
        return replace(self, precision=self.precision / factor, noise=self.noise * factor)

    @jax.jit
    def spectrum(self) -> Array:
        if isinstance(self.operator, FourierOperator):
            return circulant_spectrum(self.operator.point_spread(self._unit_weight), self.shape)
        if isinstance(operator := _linear_part(self.operator), SpectralOperator):
            return operator.spectrum(self._unit_weight)

        def response(key: Array) -> Array:
            wave = jnp.fft.fftn(jax.random.normal(key, self.shape, self.dtype))
            wave = jnp.exp(1j * jnp.angle(wave))
            image = jnp.fft.ifftn(wave) if _is_complex(self.operator) else jnp.fft.ifftn(wave).real
            return (wave.conj() * jnp.fft.fftn(self.normal(image))).real

        return jnp.maximum(lax.map(response, _probe_keys()).mean(axis=0), 0)

    @functools.partial(jax.jit, static_argnames="draws")
    def compress(
        self, key: Array | None = None, *, anchor: Array | None = None, draws: int = 64
    ) -> Compressed:
        """The same likelihood without the data, expanded about `anchor` (default: zero).

        With a key it holds `draws` images of pure noise, so that it can `simulate`.
        """
        require_linear(self, "compress")
        if not self.is_compressible:
            raise ValueError(
                f"only Fourier operators can be compressed, not {type(self.operator).__name__}; "
                "every method also takes the Measurements themselves"
            )
        if draws < 2:
            raise ValueError(f"a noise bank needs at least 2 draws, not {draws}")
        if isinstance(operator := self.operator.precise(), FourierOperator):
            kernel = operator.point_spread(self._unit_weight)
            normal, spectrum = (f(kernel, self.shape) for f in (Convolution.of, circulant_spectrum))
        else:
            normal, spectrum = operator.normal_operator(self._unit_weight), self.spectrum()
        return Compressed(
            normal,
            spectrum,
            **self._expansion(anchor),
            bank=None if key is None else self._noise_bank(key, draws),
            nonnegative=self.nonnegative,
            prior=self.prior,
        )

    @jax.jit
    def anchor(self, compressed: Compressed, image: Array | None) -> Compressed:
        """A major cycle: these data about `image`, with the kernel and bank of `compressed`.

        That must come from the same operator, and the same weights up to one factor.
        """
        return replace(compressed, **self._expansion(image))

    @property
    def _unit_weight(self) -> Array:
        return (self.noise * self.precision) ** 2

    @jax.jit
    def misfit_at(self, image: Array | None) -> tuple[Array, Array]:
        """`residual` and `chi2` in one pass, to the last digit. None stands for an empty image."""
        operator = self.operator.precise()
        misfit = self.data if image is None else self.data - operator.forward(image)
        whitened = self.precision * misfit
        return operator.adjoint(self._unit_weight * misfit), dot(whitened, whitened)

    def _expansion(self, anchor: Array | None) -> dict[str, Array]:
        anchor = None if anchor is None else jnp.asarray(anchor, self.dtype)
        residual, chi2 = self.misfit_at(anchor)
        return {
            "noise": self.noise,
            "dof": self.dof,
            "anchor": jnp.zeros(self.shape, self.dtype) if anchor is None else anchor,
            "anchor_residual": residual,
            "anchor_chi2": chi2,
        }

    def _noise_bank(self, key: Array, draws: int) -> NoiseBank:
        # The noise is made in pieces, twice, so that memory never holds all draws of all data.
        size = -(-self.data.size // draws)
        precision = jnp.pad(self.precision.ravel(), (0, size * draws - self.data.size))
        precision, keys = precision.reshape(draws, size), jax.random.split(key, (draws, draws))
        pieces = jax.vmap(functools.partial(_white_noise, dtype=self.data.dtype))

        def image(keys: Array) -> Array:
            weighted = (self.noise * precision * pieces(keys, precision)).ravel()
            return self.operator.adjoint(weighted[: self.data.size].reshape(self.data.shape))

        def gram(piece: tuple[Array, Array]) -> Array:
            white = pieces(piece[0], jnp.broadcast_to(piece[1], precision.shape))
            return jnp.matmul(white.conj(), white.T, precision="highest").real

        empty = vary_like(jnp.zeros((draws, draws), precision.dtype), self, key)
        total, _ = lax.scan(
            lambda g, piece: (g + gram(piece), None), empty, (keys.swapaxes(0, 1), precision)
        )
        return NoiseBank(lax.map(image, keys), total, jnp.eye(draws, dtype=precision.dtype))


def _white_noise(key: Array, precision: Array, dtype: Any) -> Array:
    """Variance 1 in each real component that has weight."""
    return jnp.where(precision > 0, white_noise(key, precision.shape, dtype), 0)


def _linear_part(operator: Any) -> Operator:
    return operator if is_linear(operator) else operator.linearised()


def _is_complex(operator: Operator) -> bool:
    return getattr(operator, "is_complex", False)


def _forward(operator: Operator, x: Array) -> Array:
    return operator.forward(x)


def _probe_keys() -> Array:
    return jax.random.split(jax.random.key(0), PROBES)


def _clean(data: Any, weight: Any) -> tuple[Any, Any]:
    """The data without what zero weights hide, and the root of the weights in their shape."""
    xp: Any = jnp if is_traced(data, weight) else np
    data, weight = xp.asarray(data), xp.asarray(weight)
    try:
        weight = xp.broadcast_to(weight, data.shape)
    except ValueError:
        raise ValueError(f"weights {weight.shape} do not broadcast to data {data.shape}") from None
    data = xp.where(weight == 0, 0, data)
    if xp is jnp:
        return data, root(weight.astype(float))
    if np.iscomplexobj(weight) or not np.all(np.isfinite(weight) & (weight >= 0)):
        raise ValueError("weights must be real, finite and not negative; 0 flags a sample")
    if not weight.any():
        raise ValueError("every weight is zero")
    if not np.isfinite(data).all():
        raise ValueError("the data hold NaN or infinity; give those samples zero weight")
    return data, np.sqrt(weight, dtype=np.float64)


@jax.jit
def _noise(operator: Operator, precision: Array) -> Array:
    """(mean diagonal of A^H W A)^(-1/2), from random signs if there is no closed form."""
    unit = lax.stop_gradient(precision.max())
    if hasattr(operator, "diagonal"):
        return lax.rsqrt(operator.diagonal((precision / unit) ** 2)) / unit

    def response(key: Array) -> Array:
        signs = jax.random.rademacher(key, operator.shape, precision.dtype)
        return rms(
            precision / unit * operator.forward(signs + 0j if _is_complex(operator) else signs)
        )

    per_pixel = math.sqrt(precision.size / math.prod(operator.shape))
    return 1 / (per_pixel * rms(lax.map(response, _probe_keys())) * unit)
