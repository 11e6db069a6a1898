"""The quality of radio images, and learning through a reconstruction."""

from statistics import mean

from blocks import (
    block,
    db,
    fixed,
    grouped,
    number,
    paragraphs,
    results,
    seconds,
    span,
    table,
)

IMAGES = "M31", "3c288", "CYN", "W28"
COVERAGES = {"meerkat_1h": "MeerKAT 1 h", "meerkat_8h": "MeerKAT 8 h", "mask": "10% mask"}
SETS = {"meerkat": "MeerKAT", "mask": "10% mask", "simulated": "Simulated", "first": "FIRST"}
METHODS = {
    "wavelet": "`MAP(WaveletPrior())`",
    "default": "`reconstruct`",
    "unet": "`radio-unet`",
    "unrolled": "`radio-unrolled`",
    "pnp": "`PnP(radio-denoiser)`",
    "gunet": "`radio-gunet`",
}


def quantifai_mean(coverage):
    cases = results("convex")["images"]
    return mean(case["paper_db"] for case in cases if case["coverage"].startswith(coverage))


@block
def quality():
    found = results("quality")

    def cells(row):
        snrs = fixed(row["snr_db"], 1), fixed(row["log_snr_db"], 1)
        return *snrs, fixed(row["reduced_chi2"]), fixed(row["calls"], 0), seconds(row["seconds"])

    rows = (
        (title, label, *cells(found["table"][group][method]))
        for group, title in SETS.items()
        for method, label in METHODS.items()
    )
    first = span((case["first_s"] for case in found["cases"] if "first_s" in case), seconds)
    return paragraphs(
        table("Set | Method | SNR | Log SNR | Reduced chi-squared | Calls | Time", grouped(rows)),
        f"A first call takes {first}.",
    )


@block
def quality_by_image():
    snrs = {
        (case["set"], METHODS.get(case["method"]), case["image"]): case["snr_db"]
        for case in results("quality")["cases"]
    }
    ridge, cases = "`MAP(radio-ridge)`", results("convex")["images"]
    for case in cases:
        snrs[case["coverage"], ridge, case["image"]] = case["radio-ridge"]["snr_db"]
        snrs[case["coverage"], "QuantifAI", case["image"]] = case["paper_db"]
    rows = (
        (title, method, *(fixed(snrs[coverage, method, image], 1) for image in IMAGES))
        for coverage, title in COVERAGES.items()
        for method in (METHODS["default"], METHODS["gunet"], ridge, "QuantifAI")
    )
    ours = [case["radio-ridge"] for case in cases if case["coverage"] != "mask"]
    return paragraphs(
        table(" | ".join(("Coverage", "Method", *IMAGES)), grouped(rows)),
        f"QuantifAI's mean is {db(quantifai_mean('meerkat'))} on MeerKAT and "
        f"{db(quantifai_mean('mask'))} on the mask. That of `radio-ridge` on MeerKAT is "
        f"{db(mean(run['snr_db'] for run in ours))}, in "
        f"{span((run['gradients'] for run in ours), str)} gradients.",
    )


@block
def transfer():
    found = results("transfer")
    tests = {
        "same": "The same coverage",
        "turned by 30 degrees": "It, turned by 30 degrees",
        "8 hours": "The same array for 8 h",
        "meerkat": "A MeerKAT-like array",
        "vlbi": "A VLBI array",
    }
    cell = lambda run: f"{fixed(run['snr_db'], 1)} ({number(run['reduced_chi2'], 3)})"
    methods = "unet", "unrolled", "gunet", "pnp", "wavelet"
    rows = ((tests[test], *(cell(row[m]) for m in methods)) for test, row in found["table"].items())
    header = "Tested on | U-Net | Unrolled | GU-Net | `PnP(radio-denoiser)` | Positive wavelet MAP"
    minutes = span(found["training_minutes"].values())
    return paragraphs(table(header, rows), f"Each network trained for {minutes} minutes.")


@block
def design():
    snr, gains = results("design")["antennas"]["snr on new skies"], results("design")["gains"]
    runs, work = (gains["before"], gains["after"]), "Their gains, to fit the data"
    rows = [
        (
            "The antennas, within a square",
            "SNR on 40 new skies",
            db(snr["before"]),
            db(snr["after"]),
            f"{db(snr['best by scaling'])} by only spreading them out",
        ),
        (work, "The rms error of a gain", *(f"{number(100 * r['gain error'])}%" for r in runs)),
        (
            work,
            "Reduced chi-squared",
            *(number(run["reduced_chi2"], 3) for run in runs),
            f"{number(gains['true gains']['reduced_chi2'], 3)} with the true gains",
        ),
    ]
    return table("Moved | Measure | Before | After | For comparison", grouped(rows))
