"""Weak lensing, MRI and CT."""

from blocks import block, fixed, grouped, paragraphs, percent, results, seconds, table, with_error
from published import DEEPMASS


@block
def lensing_quality():
    found = results("lensing-quality") | {"DeepMass": DEEPMASS}
    methods = {
        "Kaiser-Squires": "Kaiser-Squires, smoothed by 1 arcminute",
        "Wiener": "Wiener, with the true spectrum",
        "reconstruct": "`reconstruct`, which fits the spectrum",
        "lensing-gan, mean of 64": "`lensing-gan`, mean of 64 draws",
        "lensing-gan, trunk": "Its trunk, which is the job's image",
        "DeepMass": "DeepMass, as its authors report; trained on kappaTNG",
    }
    cells = lambda run: (fixed(run["rmse"], 4), fixed(run["r"], 3), seconds(run.get("later_s")))
    rows = ((label, *cells(found[name])) for name, label in methods.items())
    return paragraphs(
        table("Method | RMSE | Pearson's r | Time", rows),
        f"The first draw takes {seconds(found['one draw']['later_s'])}, and each further one "
        f"{seconds(found['each further draw_s'])}.",
    )


@block
def lensing_coverage():
    found = results("lensing-coverage")
    maps = {
        "fresh": "40 fresh halo maps",
        "ktng_v2": "The kappaTNG map above, with 4 noise draws",
        "ktng_a": "A second one, likewise",
    }
    cells = lambda run: (
        with_error(run["covered"], run["error"]),
        percent(run["on peaks"], 0),
        fixed(run["width"], 3),
    )
    rows = ((label, *cells(found[name])) for name, label in maps.items())
    cosmos = found["COSMOS"]
    peak = "{image:.2f}, between {lower:.2f} and {upper:.2f}".format(**cosmos["peak"])
    notes = "".join(f" {note}" for note in cosmos["notes"] if "B mode" in note)
    return paragraphs(
        table("Maps | Covered, % | Where kappa is truly over 0.1, % | Width", rows),
        f"On COSMOS the job takes {seconds(cosmos['seconds'])}. The highest peak is {peak}.{notes}",
    )


@block
def operator_errors():
    errors = results("instruments-peers")["errors"]
    operators = {
        "shear": ("Shear", "lenspack"),
        "on_grid": ("Cartesian coils", "sigpy"),
        "off_grid": ("Non-Cartesian coils", "sigpy"),
        "parallel": ("Parallel beam", "ASTRA's `strip`"),
        "fan": ("Fan beam", "ASTRA's `strip_fanflat`"),
    }
    rows = ((*operators[name], f"{error:.1g}") for name, error in errors.items())
    return table("Operator | Beside | Relative difference", rows)


@block
def real_scans():
    found = results("instruments-real")
    brain, matthews = found["brain"], found["disc"]["matthews"]
    scans = {
        "brain": (
            "Brain, 8 coils, 8 times undersampled",
            f"The job takes {seconds(brain['job_s'])}; its intervals are "
            f"{percent(brain['width'], 0)}% of the brightness",
        ),
        "spiral": ("Spiral phantom, 20 coils", ""),
        "tooth": ("Tooth, 512 x 512", f"The axis is found at {fixed(found['tooth']['axis'], 1)}"),
        "disc": (
            "A disc from 60 degrees of a fan, 512 x 512",
            "Matthews correlation {default:.2f} at Otsu's threshold; `fbp` {fbp:.2f}".format(
                **matthews
            ),
        ),
    }
    rows = (
        (scan, seconds(found[name]["observe_s"]), seconds(found[name]["reconstruct_s"]), also)
        for name, (scan, also) in scans.items()
    )
    return table("Scan | `observe` | `reconstruct` | Also", rows)


def scores(run):
    return fixed(run["snr"], 1), percent(run.get("covered")), fixed(run.get("width"))


@block
def medical():
    def rows(instrument, title, classical):
        found = results(f"medical-{instrument}")
        methods = {
            "classical, tuned": f"{classical}, tuned on training slices",
            "default": "The default, with its bootstrap",
            "PnP(generic-denoiser)": "`PnP(generic-denoiser)`, likewise",
            "GU-Net with quantile head": "GU-Net",
        }
        title = f"{title}, {found['subjects']['test']} subjects"
        return [(title, label, *scores(found[name])) for name, label in methods.items()]

    both = rows("mri", "MRI, 8 coils, 4-fold", "Wavelets")
    both += rows("ct", "CT, 30 views", "Total variation")
    return table("Test | Method | SNR | Covered inside the object, % | Width", grouped(both))


@block
def generic_prior():
    titles = {"radio": "Radio, on source", "lensing": "Lensing"}
    runs = ((*name.split(": "), run) for name, run in results("instruments-generic").items())
    rows = ((titles[instrument], f"`{method}`", *scores(run)) for instrument, method, run in runs)
    return table("Instrument | Method | SNR | Covered, % | Width", grouped(rows))
