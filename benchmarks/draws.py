"""Whether the shipped GAN's draws behave as posterior draws do, and how fast they come."""

import jax
import numpy as np
from common import IMAGES, first_and_later, image, record, snr
from quality import through_meerkat

import jaxuq as uq

SHAPE, SKIES = (128, 128), 100
KEY = jax.random.key(2030)


def held_out(gan):
    examples, rows = jax.jit(uq.radio.Examples(uq.radio.Skies(SHAPE))), []
    for example_key, draw_key in jax.random.split(KEY, (SKIES, 2)):
        obs, truth = examples(example_key)
        draws = gan.with_draws(8)(draw_key, obs)
        draws.status.check()
        errors = np.asarray(draws.images - truth, float)
        gain = snr(truth, draws.center) - np.mean([snr(truth, draw) for draw in draws.images])
        correlation = np.corrcoef(errors.std(axis=0).ravel(), abs(errors.mean(axis=0)).ravel())
        rows.append([gain, correlation[0, 1], float(obs.chi2(draws.center) / obs.dof)])
    gain, correlation, chi2 = np.transpose(rows)
    return {
        "gain_of_8_db": gain.mean(),
        "gain_error_db": gain.std(ddof=1) / np.sqrt(SKIES),
        "median_gain_db": np.median(gain),
        "sd_error_correlation": correlation.mean(),
        "median_reduced_chi2": np.median(chi2),
    }


def main():
    gan = uq.pretrained("radio-gan")
    obs = through_meerkat(image("M31"), 8).compress()
    one, many = (first_and_later(lambda n=n: gan.with_draws(n)(KEY, obs)) for n in (1, 32))
    further = (many["later_s"] - one["later_s"]) / 31
    results = {"one_draw": one, "32_draws": many, "further_draw_s": further}
    cases = [(image(name), hours) for name in IMAGES for hours in (1, 8)]
    means = [(x, gan.mean(through_meerkat(x, hours).compress()).image) for x, hours in cases]
    results["meerkat_mean_db"] = np.mean([snr(*pair) for pair in means])
    results |= held_out(gan)
    print(results)
    record("draws", results)


if __name__ == "__main__":
    main()
