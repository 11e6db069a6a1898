"""The methods that give error bars: learned, convex and sampled."""

from blocks import (
    block,
    db,
    fixed,
    grouped,
    number,
    paragraphs,
    percent,
    results,
    seconds,
    span,
    table,
)
from published import QUANTIFAI_INTERVALS, QUANTIFAI_MAP

METHODS = {
    "wavelet bootstrap": "Bootstrap, wavelet",
    "multiscale bootstrap": "Bootstrap, multiscale",
    "gunet bootstrap": "Bootstrap, `radio-gunet`",
    "residual head": "Residual head",
    "gaussian head": "Gaussian head",
    "softmax head": "Softmax head",
    "quantile head": "Quantile head",
    "radio-quantiles": "`radio-quantiles`",
    "unet gan": "U-Net GAN",
    "crps": "GU-Net GAN, CRPS",
    "crps with critic": "the same, with critic",
    "regularised with critic": "Regularised, with critic",
    "radio-gan": "`radio-gan`",
}


@block
def uncertainty():
    def cells(run):
        yield from (fixed(run["snr_db"], 1), seconds(run["later_s"]))
        for target in (run["pixels"], run["restored"]):
            for bars in (target["before"], target["after"]):
                yield f"{percent(bars['all'], 0)} / {percent(bars['on_source'], 0)}"
            yield number(target["after"]["width"], 3)

    rows = (
        (array.upper(), label, *cells(runs[method]))
        for array, runs in results("uncertainty").items()
        for method, label in METHODS.items()
    )
    header = "Pixels: before | after | width | Restored: before | after | width"
    return table(f"Array | Method | SNR | Time | {header}", grouped(rows))


@block
def draws():
    found = results("draws")
    gain = f"{fixed(found['gain_of_8_db'])} ± {fixed(found['gain_error_db'])} dB"
    correlation, one = fixed(found["sd_error_correlation"]), seconds(found["one_draw"]["later_s"])
    rows = [
        ("SNR of the mean of 8, over that of one draw", gain, "2.5 dB"),
        ("Correlation of the SD of 8 with the mean's absolute error", correlation),
        ("Reduced chi-squared of the mean, median", fixed(found["median_reduced_chi2"]), "about 1"),
        ("MeerKAT mean SNR of the mean of 32", db(found["meerkat_mean_db"])),
        ("A 256 x 256 draw: the first, with the work that all share", one),
        ("Each further one", seconds(found["further_draw_s"])),
    ]
    return table("Measure | Found | True draws", rows)


@block
def convex():
    found = results("convex")
    images, verdicts = found["images"], found["verdicts"]
    times = lambda run: (seconds(run["later_s"]), seconds(run["first_s"]))
    m31 = next(c["yardstick"] for c in images if (c["coverage"], c["image"]) == ("mask", "M31"))
    rows = [(f"MAP, in {m31['gradients']} gradients", *times(found["m31_map"]), QUANTIFAI_MAP)]
    for run in found["intervals"]:
        work = "{block} x {block} local intervals".format(**run)
        lengths = f"{fixed(run['length'], 4)} / {fixed(run['paper'], 4)}" if run["paper"] else ""
        rows.append((work, *times(run), QUANTIFAI_INTERVALS.get(run["block"], ""), lengths))
    rows.append(("8 x 8 under wavelets", *times(found["wavelet_8"])))
    rows.append(("Errors at each scale", *times(found["pixel_errors"])))
    header = "On M31 through the mask | jaxuq | First call | QuantifAI | Mean length: ours / theirs"
    agreed = sum(test["verdict"] == test["paper"] for test in verdicts)
    gap = max(abs(case["yardstick"]["snr_db"] - case["paper_db"]) for case in images)
    return paragraphs(
        table(header, rows),
        f"Of the paper's {len(verdicts)} structure tests, {agreed} get its verdict. They take "
        f"{span((test['seconds'] for test in verdicts), seconds)}, the longest with compilation. "
        f"All {len(images)} SNRs are within {fixed(gap)} dB of [QuantifAI's](#image-quality).",
    )


@block
def sampling():
    found = results("sampling")
    rows = (
        (
            coverage,
            number(found[name]["ess"]),
            fixed(found[name]["r_hat"], 3),
            seconds(found[name]["seconds"]),
            fixed(found[name]["plain_sd_over_ours"]),
        )
        for name, coverage in {"meerkat": "MeerKAT 8 h", "mask": "10% mask"}.items()
    )
    return paragraphs(
        table("SK-ROCK | Effective samples | R-hat | Time | deepinv's SD over ours", rows),
        f"A draw of the default `Diffusion` takes {seconds(found['diffusion']['seconds'])}.",
    )


@block
def diffusion():
    found = results("diffusion-real")
    fits = span((chi2 for case in found["cases"] for chi2 in case["reduced_chi2"]), fixed)
    spread = span(case["spread_over_error"] for case in found["cases"])
    return (
        f"The draws' mean averages {db(found['mean_snr_db'])}, and each draw has a reduced "
        f"chi-squared of {fits}. Their spread is {spread} of the error."
    )


@block
def guidance():
    rows = (
        (
            f"`{name}`",
            fixed(run["snr_db"], 1),
            number(run["reduced_chi2"], 3),
            fixed(run["spread_over_error"]),
            seconds(run["draw_s"]),
        )
        for name, run in results("diffusion-guidance").items()
    )
    header = "Guidance | SNR of the mean | Reduced chi-squared | Spread over error | Time of a draw"
    return table(header, rows)
