"""Lensing, MRI and CT beside their peers, and the real scans with default settings."""

import argparse

import jax
import numpy as np
from common import arrays, first_and_later, record, run_peer, snr, timed
from matplotlib.figure import Figure
from scipy import ndimage

import jaxuq as uq
from jaxuq import ct, lensing, mri

KEY, SIDE, VIEWS, SIGMA = jax.random.key(0), 256, 180, 0.01
FAN = {"source": 600.0, "detector": 900.0, "spacing": 1.5}


def mri_problem():
    """A brain at 256 x 256 with a smooth phase, through 8 coils and a quarter of the lines."""
    data = arrays("mri", "ixi_t1_128")
    y, x = np.indices((SIDE, SIDE)) / SIDE
    image = ndimage.zoom(data["images"][4] / data["p995"][4], 2) * np.exp(1j * (x - y**2))
    maps, mask = np.asarray(mri.simulate_maps(KEY, image.shape)), mri.equispaced_mask(image.shape)
    kspace = np.asarray(mri.observe(maps, mask, maps, SIGMA).simulate(KEY, image).data)
    return {"image": image, "maps": maps, "mask": np.asarray(mask), "kspace": kspace}


def peers(python):
    problem, angles = mri_problem(), np.arange(VIEWS) * np.pi / VIEWS
    body = (arrays("ct", "tcga_256")["images"][0] / 1024).astype(np.float32)
    beams = {"parallel": ct.ParallelBeam(angles, body.shape, SIDE)}
    beams["fan"] = ct.FanBeam(angles, body.shape, SIDE, **FAN)
    kappa = arrays("lensing", "kappa_maps")["ramses"][:349, :349]
    path = np.random.default_rng(0).uniform(-0.5, 0.5, (5000, 2))
    ours = {name: beam.forward(body) for name, beam in beams.items()} | {
        "shear": lensing.Shear(kappa.shape).forward(kappa),
        "on_grid": mri.Cartesian(problem["maps"], problem["mask"]).forward(problem["image"]),
        "off_grid": mri.NonCartesian(problem["maps"], path).forward(problem["image"]),
    }
    given = {"body": body, "angles": angles, "kappa": kappa, "path": path, **FAN}
    results = run_peer(python, "peer_instruments.py", problem | given | ours)
    limits = {"shear": 1e-5, "on_grid": 1e-5, "off_grid": 1e-4, "parallel": 3e-3, "fan": 3e-3}
    assert all(results["errors"][name] < limit for name, limit in limits.items()), results

    for name, beam in beams.items():
        results["ct"][name]["jaxuq"] = first_and_later(lambda b=beam: b.adjoint(b.forward(body)))
    observe = lambda: mri.observe(problem["kspace"], problem["mask"], problem["maps"], SIGMA)

    def solve(prior, steps):
        return uq.MAP(prior, tolerance=0, max_steps=steps)(observe().compress()).image

    quality = lambda image: snr(problem["image"], np.asarray(image))
    results["mri"]["jaxuq first_s"] = timed(lambda: solve(uq.MultiscalePrior(1.0), 10))[1]
    # Like the peers, it has its strength tuned on this image.
    priors = [uq.MultiscalePrior(strength) for strength in (0.125, 0.25, 0.5, 1.0)]
    tried = [(n, quality(solve(p, n)), p) for n in (6, 10, 15, 20, 30, 45, 70) for p in priors]
    for peer in (results["mri"][name] for name in ("sigpy", "bart")):
        best = max(tried, key=lambda trial: trial[1])
        steps, found, prior = next((trial for trial in tried if trial[1] >= peer["snr"]), best)
        seconds = first_and_later(lambda p=prior, n=steps: solve(p, n), 1)["later_s"]
        peer["jaxuq"] = {
            "steps": steps,
            "strength": prior.strength,
            "snr": found,
            "seconds": seconds,
        }
    default = lambda: uq.reconstruct(observe()).image
    results["mri"]["reconstruct"] = first_and_later(default) | {"snr": quality(default())}
    return results


def brain():
    scan = arrays("mri", "brain_8coil_cartesian")
    return mri.observe(scan["kspace"], scan["mask"])


def spiral():
    scan = arrays("mri", "phantom_20coil_spiral")
    path, shape = scan["traj_per_m"] * scan["fov_m"], (int(scan["matrix"]),) * 2
    return mri.observe(scan["kspace"], trajectory=path, units="cycles/fov", shape=shape)


def tooth():
    scan = arrays("ct", "tooth_parallel")
    sinogram, photons = ct.attenuation(*(scan[name][:, 0] for name in ("counts", "flat", "dark")))
    return ct.observe(sinogram, np.radians(scan["theta_deg"]), (512, 512), photons=photons)


def disc():
    scan = arrays("ct", "htc2022_fan")
    names = {"source": "source_origin", "detector": "source_detector", "spacing": "detector_pixel"}
    geometry = {option: float(scan[f"{name}_mm"]) for option, name in names.items()}
    return ct.observe(scan["sinogram"], np.radians(scan["angles_deg"]), (512, 512), **geometry)


def matthews(image, truth):
    """Of the image divided at Otsu's threshold."""
    values = np.sort(np.maximum(np.ravel(image), 0), axis=None).astype(float)
    count = np.arange(1, values.size)
    between = np.cumsum(values - values.mean())[:-1] ** 2 / (count * (values.size - count))
    return np.corrcoef(np.ravel(image > values[between.argmax()]), truth.ravel())[0, 1]


def real(picture):
    figure, results = Figure(figsize=(16, 8), layout="constrained"), {}
    for scan, axes in zip((brain, spiral, tooth, disc), figure.subplots(2, 4).T, strict=True):
        obs, observing = timed(scan)
        image, seconds = timed(lambda obs=obs: uq.reconstruct(obs).image)
        found = {"observe_s": observing, "reconstruct_s": seconds}
        found["reduced_chi2"] = float(obs.chi2(image) / obs.dof)
        plain = ct.fbp(obs) if scan in (tooth, disc) else abs(obs.residual(0 * image))
        if scan is tooth:
            found["axis"] = float(obs.operator.axis)
        if scan is disc:
            truth = arrays("ct", "htc2022_fan")["segmentation"]
            found["matthews"] = {"default": matthews(image, truth), "fbp": matthews(plain, truth)}
        if scan is brain:
            result, found["job_s"] = timed(lambda obs=obs: mri.image(obs))
            inside = ct.inside(result.image)
            found["width"] = float(
                np.mean((result.upper - result.lower)[inside]) / result.image[inside].mean()
            )
        for panel, shown in zip(axes, (abs(image), plain), strict=True):
            panel.imshow(shown, "gray", vmin=0, vmax=np.percentile(shown, 99.7))
        results[scan.__name__] = found
        print(scan.__name__, found, flush=True)
    if picture:
        figure.savefig(picture)
    return results


def generic():
    """`generic-denoiser` beside the specialised models, on simulated radio and lensing data."""
    shape, denoiser = (96, 96), uq.pretrained("generic-denoiser")
    keys = jax.random.split(KEY, 48)
    uvw = uq.radio.tracks(uq.radio.vla_like(), frequency=5e9, declination=0.7, hours=2, samples=12)
    radio = uq.radio.Visibilities(uvw, np.zeros(len(uvw)), 1.0).observe(shape, "0.12arcsec")
    skies = [uq.radio.simulate_sky(key, shape) for key in keys]
    skies = [300 * radio.noise * sky / radio.normal(sky).max() for sky in skies]
    variance = lensing.power_spectrum(shape, "0.29arcmin")
    maps = [lensing.halo_map(key, variance, "0.29arcmin") for key in keys]

    def plug_and_play(denoiser, *solver, **options):
        steps = lambda n: uq.PnP(denoiser, *solver, tolerance=0, max_steps=n, **options)
        return uq.Bootstrap(steps(60), 4, refine=steps(15))

    problems = {
        "radio": (radio.compress(KEY), skies, lambda sky: sky > 0.01 * sky.max()),
        "lensing": (lensing.observe(np.zeros(shape, complex), 0.1), maps, lambda m: m == m),
    }
    samplers = {
        ("radio", "PnP(generic-denoiser)"): plug_and_play(denoiser),
        ("radio", "PnP(radio-denoiser)"): plug_and_play(uq.pretrained("radio-denoiser")),
        ("radio", "radio-gan"): uq.pretrained("radio-gan").with_draws(8),
        ("lensing", "PnP(generic-denoiser)"): plug_and_play(denoiser, uq.ADMM(1.0), strength=1.0),
        ("lensing", "lensing-gan"): uq.pretrained("lensing-gan").with_draws(32),
    }
    results = {}
    for (instrument, name), sampler in samplers.items():
        obs, truths, inside = problems[instrument]
        method = uq.calibrate(
            KEY, uq.Spread(sampler), obs, truths[:32], bands=(), source=None, inside=inside
        )
        rows = []
        for key, truth in zip(keys, truths[32:], strict=False):
            bars, used = method(key, obs.simulate(jax.random.fold_in(key, 1), truth)), inside(truth)
            width = np.mean((bars.below + bars.above)[used]) / np.sqrt(np.mean(truth[used] ** 2))
            rows.append((snr(truth, bars.center), np.mean(bars.score(truth)[used] <= 1), width))
        found = dict(zip(("snr", "covered", "width"), np.mean(rows, 0, float), strict=True))
        results[f"{instrument}: {name}"] = found
        print(instrument, name, found, flush=True)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=("peers", "real", "generic"))
    parser.add_argument("--peers", help="the Python that has benchmarks/peers.txt")
    parser.add_argument("--picture", help="a file for the real scans' images")
    options = parser.parse_args()
    tests = {"peers": lambda: peers(options.peers), "real": lambda: real(options.picture)}
    print(results := tests.get(options.test, generic)())
    record(f"instruments-{options.test}", results)


if __name__ == "__main__":
    main()
