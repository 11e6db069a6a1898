"""The inputs of the survey. No default or model was fitted to these sizes, arrays or seeds."""

from types import SimpleNamespace

import jax
import numpy as np

import jaxuq as uq

# The image's shape, and the number of times that each of 2,016 baselines is sampled.
SIZES = {"small": ((48, 64), 2), "large": ((320, 384), 50)}
VIEWS, COILS, PEAK = 90, 6, 300


def problem(size, seed):
    """Another seed gives other data and another coverage, of the same shapes."""
    (shape, times), rng = SIZES[size], np.random.default_rng(seed)
    p = SimpleNamespace(shape=shape, key=jax.random.key(900 + seed))
    keys = jax.random.split(p.key, 24)
    p.skies = np.array([uq.radio.simulate_sky(key, shape, extent=0.6) for key in keys])
    p.phantoms = np.array([uq.ct.phantom(key, shape) for key in keys])
    p.sky, p.phantom = jax.device_put((p.skies[0], p.phantoms[0]))
    p.noisy = p.sky + 0.01 * jax.random.normal(p.key, shape)

    layout = uq.radio.meerkat_like(5 + seed)
    uvw = uq.radio.tracks(layout, frequency=1e9, declination=-0.7, hours=3, samples=times)
    coverage = uq.radio.Visibilities(uvw)
    p.cell = coverage.coarsest_cell() / 1.5
    blank = coverage.observe(shape, p.cell, w_term=False)
    weight = float(PEAK / blank.normal(p.sky).max()) ** 2 / len(uvw)
    p.radio = uq.radio.Visibilities(uvw, weight=weight).observe(shape, p.cell, w_term=False)
    p.radio = p.radio.simulate(p.key, p.sky)
    p.vis = uq.radio.Visibilities(uvw * [1, 1, 0], p.radio.data, weight)
    p.compressed = p.radio.compress(p.key, draws=16)
    p.points = coverage.points(p.cell)
    p.w = np.sort(uvw[:, 2]) / np.abs(uvw[:, 2]).max()

    p.mask = np.asarray(uq.mri.variable_density_mask(p.key, shape, 4))
    fourier = uq.MaskedFourier(np.fft.ifftshift(p.mask))
    p.masked = uq.Measurements(fourier, weight=1e4).simulate(p.key, p.sky).compress(p.key)
    p.region = uq.credible_region(uq.pretrained("radio-ridge"), p.compressed)

    p.maps = uq.mri.simulate_maps(p.key, shape, COILS)
    p.lines = np.asarray(uq.mri.equispaced_mask(shape, 2.5, 0.2))
    p.mri = uq.mri.observe(None, p.lines, p.maps, 0.02).simulate(p.key, p.phantom)
    p.angles, p.detectors = np.arange(VIEWS) * np.pi / VIEWS, int(np.hypot(*shape)) + 1
    sinogram = uq.ct.ParallelBeam(p.angles, shape, p.detectors).forward(p.phantom)
    p.sinogram = np.asarray(sinogram) + rng.normal(0, 0.3, sinogram.shape)
    p.ct = uq.ct.observe(p.sinogram, p.angles, shape, 0.3, axis=(p.detectors - 1) / 2)
    p.spectrum = uq.lensing.power_spectrum(shape, "0.4arcmin")
    kappa = uq.lensing.halo_map(p.key, p.spectrum, "0.4arcmin")
    p.lensing = uq.lensing.observe(None, np.full(shape, 0.08)).simulate(p.key, kappa)

    p.estimates = (p.skies + rng.normal(0, 0.01, p.skies.shape)).astype(np.float32)
    return p
