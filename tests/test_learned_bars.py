"""The learned summaries and conformalised quantile regression, against a normal distribution."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from problems import KEY, Dirty, direct
from scipy import stats

import jaxuq as uq
from jaxuq.training import Through, train

NORMAL = stats.norm.ppf((np.arange(4000) + 0.5) / 4000).astype(np.float32)


@pytest.mark.parametrize(
    ("head", "width", "tolerance"),
    [
        (uq.ResidualHead(), 0.7979, 0.005),
        (uq.GaussianHead(), 1.0, 0.005),
        (uq.QuantileHead(0.1), 1.645, 0.01),
        (uq.QuantileHead(0.5), 0.6745, 0.01),
        (uq.SoftmaxHead(0.1), 1.645, 0.1),  # a bin there is 0.5 wide
    ],
)
def test_each_head_meets_its_oracle(head, width, tolerance):
    optimizer = optax.adam(optax.linear_schedule(0.1, 0, 600))
    loss = lambda outputs: head.loss(outputs[None], NORMAL + 0.3).mean()

    def step(_, state):
        updates, moments = optimizer.update(jax.grad(loss)(state[0]), state[1])
        return state[0] + updates, moments

    start = jnp.zeros(head.size)
    best = jax.lax.fori_loop(0, 600, step, (start, optimizer.init(start)))[0]
    assert np.array(head.bars(best)) == pytest.approx([0.3, width, width], abs=tolerance)


@uq.pytree
class Scaled:
    gain: float

    def __call__(self, obs):
        return uq.Estimate(self.gain * Dirty()(obs).image)


@pytest.mark.full
def test_bars_on_any_backbone_learn_its_error_and_leave_it_alone():
    """The backbone is the posterior mean here, and the posterior variance is 0.9."""
    sky = lambda key: 3 * jax.random.normal(key, (8, 8))
    obs, reader = direct(np.zeros((8, 8))), uq.GUNet(KEY, (8,))
    start = uq.LearnedBars(KEY, Scaled(jnp.float32(0.9)), uq.GaussianHead(), reader)
    options = {"optimizer": uq.training.muon(300, 0.01), "validation_size": 4, "progress": False}
    model = train(KEY, start, Through(sky, obs), 300, **options).model
    assert model.backbone.value.gain == np.float32(0.9)
    truths = [sky(key) for key in jax.random.split(KEY, 20)]
    bars = [model(KEY, obs.simulate(jax.random.key(i), x)) for i, x in enumerate(truths)]
    assert np.mean([b.above for b in bars]) == pytest.approx(np.sqrt(0.9), rel=0.1)
    covered = [b.score(x) <= 1 for b, x in zip(bars, truths, strict=True)]
    assert np.mean(covered) == pytest.approx(0.683, abs=0.05)


@pytest.mark.parametrize("width", [1.0, 1.645, 2.5])
@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_offsets_move_wrong_quantiles_to_the_true_ones(width, unit):
    def method(key, obs):
        widths = jnp.full(obs.shape, width * obs.noise)
        return uq.Interval(Dirty()(obs).image, widths, widths)

    obs, truths = direct(np.zeros((20, 20)), unit), np.zeros((200, 20, 20))
    options = {"bands": (), "source": None, "adjustment": uq.BandOffsets}
    calibrated = uq.calibrate(KEY, method, obs, truths, uq.CRC(0.1), **options)
    expected = stats.norm.isf((0.1 - 0.9 / 200) / 2)
    assert calibrated.adjustment.offsets[0] == pytest.approx(expected - width, abs=0.02)
    assert np.asarray(calibrated(KEY, obs).above) / unit == pytest.approx(expected, abs=0.02)


def test_offsets_cover_in_each_band():
    """Errors grow with brightness, which the method's own widths do not know."""
    truth = np.repeat(np.float32([0, 1000]), 200).reshape(20, 20)

    def method(key, obs):
        center = truth + Dirty()(obs).image * (1 + truth / 100) - truth * (1 + truth / 100)
        return uq.Interval(center, *[jnp.ones(obs.shape)] * 2)

    obs = direct(truth).simulate(jax.random.key(1), truth)
    bars = uq.calibrate(KEY, method, obs, [truth] * 200, bands=[100], adjustment=uq.BandOffsets)
    assert np.asarray(bars(KEY, obs).above[-1]) == pytest.approx(11 * 1.667, rel=0.02)


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="head"):
        uq.LearnedBars(KEY, Dirty(), uq.QuantileHead)
    with pytest.raises(TypeError, match="backbone"):
        uq.LearnedBars(KEY, "radio-gunet", uq.QuantileHead())
    with pytest.raises(ValueError, match="alpha"):
        uq.SoftmaxHead(90)
    with pytest.raises(TypeError, match="adjustment"):
        uq.calibrate(KEY, None, direct(np.zeros(3)), [], adjustment="offset")
