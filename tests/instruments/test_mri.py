import jax
import numpy as np
import pytest
from problems import KEY, dft_matrix, error

import jaxuq as uq
from jaxuq import mri

RNG = np.random.default_rng(0)


def complex_noise(*shape):
    return np.random.default_rng(1).normal(size=(*shape, 2)) @ [1, 1j]


def scene(shape=(48, 42), coils=6):
    y, x = np.indices(shape) / 48
    image = np.asarray(mri.phantom(KEY, shape)) * np.exp(2j * (x - y**2))
    return image, np.asarray(mri.simulate_maps(KEY, shape, coils))


def spokes(count, length):
    along = np.outer(np.exp(1j * np.pi * np.arange(count) / count), np.linspace(-0.5, 0.5, length))
    return np.stack([along.real, along.imag], axis=-1)


@pytest.mark.parametrize("shape", [(8, 12), (7, 10), (6, 9)])
def test_both_operators_match_a_direct_dft(shape):
    maps, x, size = complex_noise(3, *shape), complex_noise(*shape) * 1j, np.prod(shape)
    grid = (np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2) / shape
    mask, off_grid = RNG.random(shape) < 0.6, RNG.uniform(-0.5, 0.5, (4, 9, 2))
    direct = lambda f: (
        (maps * x).reshape(3, -1) @ dft_matrix(2 * np.pi * f.reshape(-1, 2), shape).T / size**0.5
    )
    assert (
        error(mri.Cartesian(maps, mask).forward(x), mask * direct(grid).reshape(3, *shape)) < 1e-5
    )
    assert (
        error(mri.NonCartesian(maps, off_grid).forward(x), direct(off_grid).reshape(3, 4, 9)) < 1e-4
    )


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("sigma", [0.1, pytest.param([0.1, 0.2, 0.5], marks=pytest.mark.full)])
def test_the_toeplitz_form_is_the_normal_operator(real, sigma):
    maps, path = complex_noise(3, 9, 14), RNG.uniform(-0.5, 0.4, (200, 2))
    obs = mri.observe(complex_noise(3, 200), None, maps, sigma, trajectory=path, real=real)
    x = (complex_noise(9, 14).real if real else complex_noise(9, 14)).astype(obs.dtype)
    assert error(obs.compress().normal(x), obs.normal(x)) < 1e-4


@pytest.mark.parametrize(
    "sampling",
    ["lines", *(pytest.param(name, marks=pytest.mark.full) for name in ("points", "spokes"))],
)
def test_maps_and_noise_are_estimated(sampling):
    (image, maps), sigma = scene(), 0.05
    given = {
        "lines": {"mask": mri.equispaced_mask(image.shape, 1.5, 0.4)},
        "points": {"mask": mri.variable_density_mask(KEY, image.shape, 2, 0.4)},
        "spokes": {"trajectory": spokes(50, 96), "shape": image.shape},
    }[sampling]
    blank = np.ones((6, 50, 96) if sampling == "spokes" else maps.shape, complex)
    kspace = mri.observe(blank, maps=maps, sigma=sigma, **given).simulate(KEY, image).data
    obs = mri.observe(1e-6 * np.asarray(kspace), **given)
    found, inside = np.asarray(obs.operator.maps), mri.inside(image)
    assert np.abs(np.sum(found.conj() * maps, axis=0))[inside].min() > 0.98
    assert 0.8 < 1e6 / obs.precision.max() / sigma < 1.3
    assert error(1e6 * np.abs(uq.reconstruct(obs).image), np.abs(image)) < 0.12


@pytest.mark.full
def test_an_echo_off_centre_and_a_real_image():
    image, maps = scene()
    ramp = np.exp(2j * np.pi * 9 * np.arange(48) / 48)[:, None]
    kspace = mri.Cartesian(maps, True).forward(image * ramp) + 0.02 * complex_noise(*maps.shape)
    found = uq.reconstruct(mri.observe(kspace, sigma=0.02, real=True)).image
    assert not np.iscomplexobj(found) and error(found, np.abs(image)) < 0.06


def test_whitening_makes_correlated_noise_fit_its_weights():
    (image, maps), mix = scene(), 0.02 * (np.eye(6) + 0.4 * complex_noise(6, 6))
    noise = np.tensordot(mix, RNG.normal(size=(6, 2, 48, 42, 2)) @ [1, 1j], 1)
    obs = mri.observe(
        mri.Cartesian(maps, True).forward(image) + noise[:, 0], maps=maps, noise=noise[:, 1]
    )
    assert obs.chi2(image.astype(np.complex64)) / obs.dof == pytest.approx(1, abs=0.04)


def test_the_spectrum_of_a_large_image_has_a_mean_of_one():
    obs = mri.observe(np.ones((256, 320), complex), np.arange(320) % 4 == 0, sigma=1)
    assert obs.spectrum().mean() == pytest.approx(1, rel=1e-4)


def test_complex_wavelets_shrink_the_modulus():
    x, prior = complex_noise(8, 8).real, uq.WaveletPrior(0.7, order=2, levels=2)
    assert error(prior.prox(np.exp(0.7j) * x, 1.0), np.exp(0.7j) * prior.prox(x, 1.0)) < 1e-5


@pytest.mark.parametrize(
    "method",
    [
        lambda prior, obs: uq.GaussianPosterior(prior, 200)(KEY, obs),
        *(
            pytest.param(lambda prior, obs, s=s: s(prior, 200)(KEY, obs), marks=pytest.mark.full)
            for s in (uq.SKROCK, uq.ProximalMALA)
        ),
    ],
)
def test_complex_draws_have_the_exact_posterior(method):
    """Each real component has a prior N(0, 1) and a datum with SD 0.5, so a variance of 0.2."""
    x = complex_noise(8, 8)
    obs = mri.observe(mri.Cartesian(np.ones((1, 8, 8)), True).forward(x), sigma=0.5)
    errors = np.asarray(method(uq.GaussianPrior(1.0), obs).images) - 0.8 * x
    assert np.allclose([np.mean(errors.real**2), np.mean(errors.imag**2)], 0.2, rtol=0.07)


@pytest.mark.parametrize(
    "method",
    [uq.pretrained("radio-gunet"), uq.MAP(uq.Positive()), uq.MAP(uq.pretrained("radio-ridge"))],
)
def test_methods_for_real_images_say_so(method):
    with pytest.raises(ValueError, match="real=True"):
        method(mri.observe(complex_noise(8, 8), sigma=1))


@pytest.mark.parametrize("acceleration", [1, 2.5, 6])
def test_masks_have_their_acceleration_and_centre(acceleration):
    shape = 61, 90
    for mask in (
        mri.equispaced_mask(shape, acceleration),
        mri.random_mask(KEY, shape, acceleration),
        mri.variable_density_mask(KEY, shape, acceleration),
    ):
        assert mask.mean() == pytest.approx(1 / acceleration) and mask[27:34, 42:49].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kspace": np.ones((2, 16, 16))}, "must be complex"),
        ({"kspace": np.ones((3, 2, 16, 16), complex)}, "one slice"),
        ({"kspace": np.full((2, 16, 16), np.nan, complex)}, "NaN"),
        ({"mask": np.zeros((16, 16))}, "mask is empty"),
        ({"mask": np.ones((16, 15))}, "does not fit"),
        ({"mask": np.arange(16) % 2}, "fully sampled centre"),
        ({"maps": np.ones((3, 16, 16))}, "maps"),
        ({"kspace": np.fft.fft2(scene()[0])}, "not centred"),
        ({"kspace": np.ones((96, 96, 8), complex)}, "coils last"),
        ({"sigma": -1}, "sigma"),
        ({"trajectory": spokes(16, 16)}, "needs the image's shape"),
        ({"trajectory": 6.28 * spokes(16, 16), "shape": (16, 16)}, "check its units"),
        (
            {"trajectory": spokes(16, 16), "shape": (16, 16), "units": "cycles/fov"},
            "check its units",
        ),
        ({"trajectory": spokes(16, 15), "shape": (16, 16)}, "shape"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        mri.observe(**{"kspace": complex_noise(2, 16, 16)} | options)


@pytest.mark.full
def test_the_job_bounds_the_magnitude():
    image, maps = scene()
    obs = mri.observe(maps, mri.random_mask(KEY, image.shape, 3, 0.15), maps, 0.03)
    result = mri.image(obs.simulate(jax.random.key(1), image))
    covered = (result.lower <= np.abs(image)) & (np.abs(image) <= result.upper)
    assert covered[mri.inside(image)].mean() > 0.85 and np.mean(result.upper - result.lower) < 0.4


@pytest.mark.full
def test_the_real_brain_predicts_samples_that_it_did_not_see(data):
    scan = np.load(data / "mri" / "brain_8coil_cartesian.npz")
    kspace, held = scan["kspace"], scan["mask"] & (RNG.random(scan["mask"].shape) < 0.05)
    held[100:130, 75:105] = False
    obs = mri.observe(kspace, scan["mask"] & ~held)
    predicted = mri.Cartesian(obs.operator.maps, held).forward(uq.reconstruct(obs).image)
    assert error(predicted, kspace * held) < 0.6
