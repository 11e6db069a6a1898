"""GANs, trained from scratch on a problem whose posterior is known."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from problems import KEY, blobs, direct, error, observe, random_points

import jaxuq as uq
from jaxuq.training import CRPSLoss, RegularisedLoss, Through, train

SHAPE = (4, 4)
SIGMA = np.geomspace(0.3, 3, 16).reshape(SHAPE)  # of the noise; the prior's SD is 1
SHRINK = 1 / (1 + SIGMA**2)
OBS = direct(2 * blobs(SHAPE), SIGMA)


def prior(key):
    return jax.random.normal(key, SHAPE)


def linear(weights, key, obs):
    dirty = obs.residual(jnp.zeros(SHAPE)) * (SIGMA / obs.noise) ** 2
    return weights[0] * dirty + weights[1] * jax.random.normal(key, SHAPE)


def trained(loss, critic=None):
    start = uq.GAN(jax.tree_util.Partial(linear, jnp.full((2, *SHAPE), 0.3)), 4000, critic)
    optimizer = optax.adam(optax.linear_schedule(0.015, 0, 700), b1=0.5)
    options = {"batch": 32, "optimizer": optimizer, "validation_size": 4, "progress": False}
    draws = train(KEY, start, Through(prior, OBS), 700, loss=loss, **options).model(KEY, OBS)
    return draws.center, draws.images.std(axis=0) / np.sqrt(1 - SHRINK)


@pytest.mark.parametrize(
    ("loss", "has_critic"),
    [
        (RegularisedLoss(), True),
        pytest.param(None, False, marks=pytest.mark.full),
        pytest.param(RegularisedLoss(3, tuned=False), False, marks=pytest.mark.full),
        pytest.param(CRPSLoss(tuned=True), True, marks=pytest.mark.full),
    ],
)
@pytest.mark.slow
def test_a_small_gan_learns_the_posterior(loss, has_critic):
    mean, sd_ratio = trained(loss, uq.Critic(KEY, (4,)) if has_critic else None)
    assert error(mean, SHRINK * OBS.data) < 0.1
    assert np.abs(sd_ratio - 1).max() < 0.15


@pytest.mark.slow
def test_without_the_reward_the_draws_collapse():
    _, sd_ratio = trained(RegularisedLoss(reward=0, tuned=False), uq.Critic(KEY, (4,)))
    assert sd_ratio.max() < 0.5


@pytest.mark.full
def test_the_tuning_mends_a_wrong_reward():
    assert trained(RegularisedLoss(reward=0.6))[1].mean() == pytest.approx(1, abs=0.15)


@pytest.mark.full
def test_the_critic_alone_learns_to_tell_draws_from_skies():
    """Draws are frozen at zero, so their distance from the prior is large."""
    blank = uq.GAN(lambda key, obs: jnp.zeros(SHAPE), critic=uq.Critic(KEY, (8,)))
    options = {"optimizer": optax.adam(0.01), "validation_size": 1, "progress": False}
    critic = train(KEY, blank, Through(prior, OBS), 200, **options).model.critic

    @jax.jit
    def judge(key):
        real, condition = critic.encode(OBS, prior(key)), critic.condition(OBS)
        slope = jnp.linalg.norm(jax.grad(critic)(real / 2, condition))
        return critic(real, condition) - critic(0 * real, condition), slope

    gaps, slopes = np.transpose([judge(key) for key in jax.random.split(KEY, 20)])
    assert gaps.min() > 0 and 0.7 < slopes.mean() < 1.6


@pytest.mark.parametrize("kind", [pytest.param("gunet", marks=pytest.mark.full), "unet"])
def test_draws_are_the_generators_and_their_mean_is_a_reconstructor(kind):
    if kind == "gunet":
        generator = uq.GUNetGenerator(KEY, uq.GUNet(KEY, (4,)), passes=1)
    else:
        generator = uq.UNetGenerator(KEY, uq.PostProcessing(KEY, (4,)))
    obs = observe(uq.NUFFT(random_points(40), (9, 10)), blobs((9, 10)), 20.0).compress()
    gan = uq.GAN(generator, draws=3)
    draws = gan(KEY, obs)
    assert draws.status.ok and error(draws.images[0], draws.images[1]) > 1e-3
    alone = jax.jit(generator)(jax.random.fold_in(KEY, 2), obs)
    assert error(draws.images[2], alone) < 1e-4
    assert error(gan.mean(obs).image, draws.images.mean(axis=0)) < 1e-6
    assert error(1e6 * gan(KEY, obs.rescale(1e6)).images, draws.images) < 1e-4


@pytest.mark.full
def test_training_moves_the_refiner_and_not_the_trunk():
    start = uq.GAN(uq.GUNetGenerator(KEY, uq.GUNet(KEY, (4,)), passes=1))
    options = {"batch": 1, "validation_size": 1, "progress": False}
    after = train(KEY, start, Through(prior, OBS), 5, **options).model.generator
    same = lambda a, b: jax.tree.all(jax.tree.map(np.array_equal, a, b))
    assert same(after.trunk, start.generator.trunk)
    assert not same(after.refiner, start.generator.refiner)
    assert not same(after.noise, start.generator.noise)


def test_draws_with_no_spread_still_learn():
    gan = lambda weights: uq.GAN(jax.tree_util.Partial(linear, weights))
    gradient = jax.jit(jax.grad(lambda weights: CRPSLoss()(gan(weights), KEY, (OBS, OBS.data))))
    assert (gradient(jnp.array([0.5, 0.0])) != 0).all()


def test_bad_input_is_named():
    with pytest.raises(TypeError, match=r"function of \(key, obs\)"):
        uq.GAN(uq.GUNet(KEY, (4,)))
    with pytest.raises(TypeError, match="critic"):
        uq.GAN(lambda key, obs: 0, critic=uq.Critic)
    with pytest.raises(ValueError, match="reward"):
        RegularisedLoss(reward=-1)
    with pytest.raises(TypeError, match="generator"):
        uq.GAN("radio-gan")
    with pytest.raises(ValueError, match="draws"):
        uq.GAN(lambda key, obs: 0, draws=0)
    with pytest.raises(ValueError, match="a draw"):
        uq.GAN(lambda key, obs: jnp.zeros(3))(KEY, OBS)
    with pytest.raises(TypeError, match="GUNet"):
        uq.GUNetGenerator(KEY, uq.PostProcessing(KEY, (4,)))
    with pytest.raises(ValueError, match="samples"):
        CRPSLoss(samples=1)
