import jax
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from problems import KEY, blobs, error
from scipy import optimize

import jaxuq as uq
from jaxuq import lensing

PIXEL = "0.4arcmin"


def gaussian_lens(shape, sd):
    """A Gaussian of mass, and its shear: the mean inside a radius less the value there."""
    y, x = np.indices(shape) - np.reshape(shape, (2, 1, 1)) // 2 - 0.25
    half_square = (x**2 + y**2) / (2 * sd**2)
    kappa = np.exp(-half_square)
    return kappa, -((1 - kappa) / half_square - kappa) * (x + 1j * y) ** 2 / (x**2 + y**2)


def shear_matrix(shape):
    units = np.eye(np.prod(shape), dtype=np.float32).reshape(-1, *shape)
    return (
        np.asarray(jax.vmap(lensing.Shear(shape).forward)(units), complex).reshape(len(units), -1).T
    )


@pytest.mark.parametrize("shape", [(128, 128), (127, 127)])
def test_shear_of_a_round_lens_is_tangential(shape):
    kappa, expected = gaussian_lens(shape, 2.5)
    found, near = np.asarray(lensing.Shear(shape).forward(kappa)), np.s_[54:74, 54:74]
    assert error(found[near], expected[near]) < 2e-3
    assert found[64, 69].real < 0 < found[69, 64].real


@pytest.mark.parametrize("shape", [(16, 22), (15, 17)])
def test_kaiser_squires_parts_e_from_b(shape):
    e, b = np.random.default_rng(0).normal(size=(2, *shape))
    forward = lensing.Shear(shape).forward
    modes = lensing.kaiser_squires(forward(e) + 1j * forward(b))
    assert max(error(modes.e, e - e.mean()), error(modes.b, b - b.mean())) < 1e-5


def test_wiener_matches_a_dense_solve_under_a_mask():
    shape, rng = (10, 13), np.random.default_rng(0)
    sigma = rng.uniform(0.01, 0.03, shape) * (rng.random(shape) < 0.7)
    shear = np.where(sigma > 0, rng.normal(size=(*shape, 2)) @ [0.03, 0.03j], np.nan)
    variance = np.asarray(lensing.power_spectrum(shape, PIXEL), float)
    a, weight = shear_matrix(shape), np.where(sigma > 0, sigma, np.inf).ravel() ** -2.0
    f = np.kron(*(np.fft.fft(np.eye(n), norm="ortho") for n in shape))
    precision = (a.conj().T * weight @ a + f.conj().T / variance.ravel() @ f).real
    expected = np.linalg.solve(
        precision, (a.conj().T @ (weight * np.nan_to_num(shear).ravel())).real
    )
    assert error(lensing.wiener(lensing.observe(shear, sigma), variance).ravel(), expected) < 1e-3


@pytest.mark.full
def test_padding_takes_up_the_shear_of_mass_outside_the_field():
    kappa, shear = (0.1 * part[26:58, 8:40] for part in gaussian_lens((80, 84), 2.0))
    errors = []
    for pad in (0, 8):  # the lens lies just beyond the right edge
        found = lensing.wiener(lensing.observe(shear, 1e-3, pad=pad), 1e-4)
        errors.append(np.std(found[pad : pad + 32, pad : pad + 32] - kappa))
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize(
    "make", [lensing.lognormal_map, lambda k, v: lensing.halo_map(k, v, PIXEL)]
)
def test_simulated_maps_have_their_spectrum_and_are_skewed(make):
    variance = lensing.power_spectrum((64, 64), PIXEL)
    maps = np.array([make(key, variance) for key in jax.random.split(KEY, 300)])
    ratio = np.mean(np.abs(np.fft.fft2(maps, norm="ortho")) ** 2, axis=0) / variance
    assert np.allclose([ratio[2:8, :8].mean(), ratio[16:32, :32].mean()], 1, atol=0.15)
    assert np.mean(maps**3) > maps.std() ** 3 and np.abs(maps.mean(axis=(1, 2))).max() < 1e-6


def test_lens_planes_are_weighted_by_distance():
    planes = np.ones((3, 9, 9)) * np.reshape([1, 10, 100], (3, 1, 1))
    assert np.allclose(lensing.planes_map(KEY, planes, [1, 3, 5], 4, (6, 6)), 0.75 + 2.5)


def test_the_fitted_spectrum_allows_for_the_mask():
    shape = (128, 128)
    variance, sigma = lensing.power_spectrum(shape, PIXEL), np.full(shape, 0.02)
    sigma[:, 64:] = 0
    white = np.fft.fft2(np.random.default_rng(0).normal(size=shape))
    obs = lensing.observe(np.zeros(shape, complex), sigma)
    obs = obs.simulate(KEY, np.fft.ifft2(white * np.sqrt(variance)).real)
    ratio = obs.prior.adapt(obs).variance / variance
    assert np.allclose(ratio[0, np.array([8, 16, 32])], 1, atol=0.25)


def reduced(shape=(8, 9)):
    truth = 0.4 * blobs(shape) / blobs(shape).max()
    shear = np.asarray(lensing.Shear(shape).forward(truth))
    obs = lensing.observe(shear / (1 - truth), 0.01, reduced=True, variance=0.02)
    return obs, truth


@pytest.mark.parametrize("solver", [uq.LBFGS(), pytest.param(uq.FISTA(), marks=pytest.mark.full)])
def test_reduced_shear_reaches_the_minimum_that_scipy_finds(solver):
    obs, truth = reduced()
    a, data = shear_matrix(obs.shape), np.asarray(obs.data).ravel()

    def misfit(x):
        whitened = (a @ x / (1 - x) - data) / 0.01
        return np.concatenate([whitened.real, whitened.imag, x / np.sqrt(0.02)])

    expected = optimize.least_squares(misfit, truth.ravel()).x
    assert error(uq.MAP(obs.prior, solver, tolerance=1e-5)(obs).image.ravel(), expected) < 5e-3


@pytest.mark.full
@pytest.mark.parametrize("sampler", [uq.SKROCK, uq.ProximalMALA])
def test_samplers_find_a_non_linear_posterior(sampler):
    operator = uq.Nonlinear(lambda x: x + 0.3 * jax.numpy.sin(x) ** 2, (8, 8))
    obs = uq.Measurements(operator, np.full((8, 8), 0.8), 4.0)
    x = np.linspace(-5, 5, 2001)
    density = np.exp(-2 * (x + 0.3 * np.sin(x) ** 2 - 0.8) ** 2 - x**2 / 2)
    mean = np.average(x, weights=density)
    draws = sampler(uq.GaussianPrior(1.0), 256)(KEY, obs).images
    assert abs(draws.mean() - mean) < 0.02
    assert draws.std() == pytest.approx(
        np.average((x - mean) ** 2, weights=density) ** 0.5, rel=0.05
    )


@pytest.mark.parametrize(
    "use",
    [
        lambda obs: obs.compress(),
        lensing.wiener,
        lambda obs: uq.pretrained("lensing-gan")(KEY, obs),
        lambda obs: uq.pretrained("radio-gunet")(obs),
        lambda obs: uq.Diffusion(uq.pretrained("radio-score"))(KEY, obs),
        lambda obs: uq.credible_region(obs.prior, obs),
    ],
)
def test_methods_that_need_linearity_refuse_reduced_shear(use):
    with pytest.raises(ValueError, match="needs a linear instrument"):
        use(reduced()[0])


@pytest.mark.parametrize(
    ("shear", "sigma", "message"),
    [
        (np.zeros((2, 8, 8)), 1, "one complex map"),
        (np.zeros((8, 8)), 1, "one complex map"),
        (np.zeros((8, 8), complex), np.ones((8, 7)), "does not fit"),
        (np.zeros((8, 8), complex), np.inf, "mask is empty"),
        (np.zeros((8, 8), complex), np.nan, "sigma holds NaN"),
        (np.full((8, 8), np.nan, complex), 1, "shear holds NaN"),
    ],
)
def test_bad_maps_are_refused(shear, sigma, message):
    with pytest.raises(ValueError, match=message):
        lensing.observe(shear, sigma)


@pytest.mark.full
def test_the_gan_beats_the_wiener_filter_and_knows_its_error():
    shape = (96, 96)
    variance = lensing.power_spectrum(shape, PIXEL)
    truth = lensing.halo_map(jax.random.key(5), variance, PIXEL)
    obs = lensing.observe(np.zeros(shape, complex), 0.06, variance=variance).simulate(KEY, truth)
    draws = uq.pretrained("lensing-gan").with_draws(48)(KEY, obs)
    draws.status.check()
    assert error(draws.center, truth) < error(lensing.wiener(obs), truth)
    assert np.std(draws.images - draws.center) == pytest.approx(
        float(np.std(truth - draws.center)), rel=0.2
    )


@pytest.mark.full
@pytest.mark.parametrize("method", ["gan", "wiener"])
def test_a_catalogue_becomes_a_calibrated_map(method, tmp_path):
    rng, pixel = np.random.default_rng(0), 0.4 / 60
    whole = lensing.halo_map(KEY, lensing.power_spectrum((160, 160), PIXEL), PIXEL)
    shear, (row, column) = (
        lensing.Shear(whole.shape).forward(whole),
        rng.uniform(48, 112, (2, 80000)),
    )
    at = np.rint(row).astype(int), np.rint(column).astype(int)
    shapes = np.asarray(shear)[at] + rng.normal(size=(len(row), 2)) @ [0.26, 0.26j]
    table = {"ra": 10 - (column - 80) * pixel, "dec": (row - 80) * pixel}
    table |= {"e1": shapes.real, "e2": shapes.imag}
    result = lensing.mass_map(table, pixel=PIXEL, method=method)
    assert result.method == method and "WARNING" not in str(result)
    truth = np.asarray(whole)[48:113, 48:113]
    truth = truth - truth[result.mask].mean()
    assert np.mean(((result.lower <= truth) & (truth <= result.upper))[result.mask]) > 0.88
    assert np.mean(result.upper - result.lower) < 4 * truth.std()
    result.write(tmp_path)
    with fits.open(tmp_path / "upper.fits") as (hdu,):
        assert np.array_equal(hdu.data, result.upper)
        assert np.allclose(WCS(hdu.header).wcs_pix2world(32, 32, 0), (10, 0), atol=pixel / 4)
    with pytest.raises(FileExistsError):
        result.write(tmp_path)


@pytest.mark.full
def test_understated_noise_is_found_in_the_b_mode():
    truth = lensing.halo_map(KEY, lensing.power_spectrum((64, 64), PIXEL), PIXEL)
    shear = lensing.observe(np.zeros((64, 64), complex), 0.1).simulate(KEY, truth).data
    result = lensing.mass_map(shear, 0.08, pixel=PIXEL, method="wiener")
    assert 1 / float(result.observation.precision.max()) == pytest.approx(0.1, rel=0.05)


def test_the_published_table_is_reproduced(data):
    cosmos, maps = (np.load(data / "lensing" / name) for name in ("cosmos.npz", "kappa_maps.npz"))
    mask, truth, rng = cosmos["mask"], maps["ktng_v2"], np.random.default_rng(0)
    variance = lensing.power_spectrum(mask.shape, "0.29arcmin", maps["ktng_ell"], maps["ktng_cl"])
    clean, sigma = lensing.Shear(mask.shape).forward(truth), cosmos["std1"]

    def scores(image):
        a, b = (x - np.mean(mask * x) for x in (truth, np.asarray(image)))
        r = np.corrcoef(np.ravel(mask * truth), np.ravel(mask * image))[0, 1]
        return np.sqrt(np.mean((a - b)[mask] ** 2)), r

    found = []
    for noise in rng.normal(size=(10, *mask.shape, 2)) @ [1, 1j]:
        obs = lensing.observe(clean + sigma * noise, sigma)
        found.append(
            [*map(scores, (lensing.kaiser_squires(obs, 1 / 0.29).e, lensing.wiener(obs, variance)))]
        )
    assert np.all(
        np.abs(np.mean(found, axis=0) - [[0.0239, 0.578], [0.0225, 0.636]]) < [0.0005, 0.015]
    )
    modes = lensing.kaiser_squires(cosmos["e1"] + 1j * cosmos["e2"], 2 / 0.29)
    assert np.allclose([np.std(mode[mask]) for mode in modes], [0.0088, 0.0065], atol=2e-4)
