"""The main job: its cost, its coverage and its alarm for drift."""

from blocks import (
    block,
    fixed,
    gb,
    number,
    paragraphs,
    percent,
    results,
    seconds,
    table,
    with_error,
)


def bands(found):
    """The groups of pixels in a record of coverage, and their titles."""
    names = (name for name in found if name in ("all", "on source") or name.endswith("x noise"))
    return {name: name.replace("100 to inf", "over 100") for name in names}


def covered(group):
    return with_error(group["mean"], group["error"])


@block
def job():
    commands = {
        "m87": "`jaxuq image mojave.uvfits`",
        "m87_gan": "with `--method gan`",
        "m87_quantiles": "with `--method quantiles`",
    }
    rows = (
        (
            commands[name],
            seconds(run["seconds"]),
            seconds(run["second_run_s"]),
            gb(run["peak_gb"]),
            number(run["flux_jy"], 3),
            fixed(run["reduced_chi2"]),
        )
        for name, run in results("job").items()
    )
    header = "Command | First run | Second | Peak memory | Flux, Jy | Reduced chi-squared"
    return table(header, rows)


@block
def coverage():
    runs = [results(f"coverage-{name}") for name in ("fresh", "jobs", "real", "real-gan")]
    rows = ((title, *(covered(run[b]) for run in runs)) for b, title in bands(runs[0]).items())
    return table("Pixels | fresh | jobs | real | real, GAN", rows)


@block
def coverage_by_image():
    runs = {"Bootstrap": "coverage-real", "GAN": "coverage-real-gan"}
    each = {method: results(name)["each"] for method, name in runs.items()}
    cell = lambda run: percent(run["on source"]) + " (fell back)" * bool(run["fell back"])
    images = list(each["Bootstrap"])
    rows = ((method, *(cell(found[image]) for image in images)) for method, found in each.items())
    return table(" | ".join(("On source, %", *images)), rows)


@block
def drift():
    found = results("drift-fresh") | results("drift-shifted")
    shifts = {
        "none": "Fresh simulated skies",
        "galaxies": "FIRST galaxies",
        "natural": "Natural images",
        "noise": "Noise understated twofold, with `--trust-weights`",
        "gains": "Antenna gain errors of 5%",
    }

    def cells(run):
        fluxes = (percent(run[f"flux_{kind}"], 0) for kind in ("at_peak", "in_field", "joint"))
        rates = percent(run["alarm"], 0), percent(run["voided"], 0)
        shares = percent(run["on_source"]), percent(run.get("unnoticed"))
        return run["jobs"], *rates, *shares, ", ".join(fluxes)

    header = (
        "Data | Jobs | Alarms | Not guaranteed | On source | Unnoticed | Flux: peak, fixed, both"
    )
    harmful = found["harmful"]
    alarms, voided = (round(harmful[name] * harmful["jobs"]) for name in ("alarm", "voided"))
    return paragraphs(
        table(header, ((title, *cells(found[shift])) for shift, title in shifts.items())),
        f"Of the {harmful['jobs']} shifted jobs whose unnoticed coverage was under 80%, {alarms} "
        f"raised the alarm and {voided} were marked as not guaranteed. On fresh skies a flux "
        f"interval about the peak is {number(found['none']['flux_width_over_summed'])} times as "
        "wide as the sum of its pixels' bounds, in the median.",
    )


@block
def plain_arrays():
    run = results("calibration")["hundred_thousand"]
    cost = f"{seconds(run['seconds'])} and {gb(run['peak_gb'])}"
    return f"Read one at a time, 100,000 images take {cost}."
