"""The machine, and the README's headline figures."""

from blocks import RESULTS, block, db, gb, number, percent, record, results, seconds
from images import quantifai_mean


@block
def machine():
    found = {}
    for file in sorted(RESULTS.glob("*-cpu.json")):
        name = file.name.removesuffix("-cpu.json")
        setting = record(name)["hardware"] | record(name)["software"]
        form = "{cores} cores ({processor}) and {memory_gb} GB, with Python {python} and jax {jax}"
        found.setdefault(form.format(**setting), []).append(f"`{name}`")
    usual, *others = sorted(found, key=lambda setting: -len(found[setting]))
    versions = results("speed")["peers"]["versions"]
    peers = ", ".join(f"{name} {version.partition('+')[0]}" for name, version in versions.items())
    exceptions = "".join(f" For {', '.join(found[other])}: {other}." for other in others)
    return f"The figures are from {usual}.{exceptions} The peers include {peers}."


@block
def headlines():
    job, speed = results("job")["m87"], results("speed")
    covered = results("coverage-fresh")["on source"]["mean"]
    real = results("coverage-real")["on source"]["mean"]
    gunet = results("quality")["table"]["meerkat"]["gunet"]
    largest = results("scaling-reconstruction")["1e+08 samples, 4096 pixels"]
    wide, (ct, mri) = (
        results("wide-field-speed"),
        map(results("instruments-peers").get, ("ct", "mri")),
    )
    astra = min(time for name, time in ct["parallel"].items() if name != "jaxuq")
    lines = (
        f"VLBA data of M87 become a calibrated image in {seconds(job['seconds'])} and "
        f"{gb(job['peak_gb'])}.",
        f"Asked for 90%, the job covers {percent(covered, 0)}% of on-source pixels on new "
        f"simulated skies, and {percent(real, 0)}% on four real images unlike them.",
        f"The shipped GU-Net averages {db(gunet['snr_db'])} on the MeerKAT problems in "
        f"{seconds(gunet['seconds'])}, where QuantifAI has {db(quantifai_mean('meerkat'))}.",
        "The shipped GAN makes each further 256 x 256 posterior draw in "
        f"{seconds(results('draws')['further_draw_s'])}.",
        "100 million visibilities become a 4096 x 4096 image in "
        f"{number(largest['total_s'] / 60)} minutes and {gb(largest['peak_gb'])}.",
        f"A wavelet MAP, with compilation, is {number(speed['speedup']['first_map_over_deepinv'])} "
        "times as fast as deepinv's, and a parallel CT projection and its transpose "
        f"{number(astra / ct['parallel']['jaxuq']['later_s'])} times as fast as ASTRA's.",
        "Where it loses: a wide-field pass takes "
        f"{number(wide['pass']['later_s'] / wide['ducc0']['seconds'])} times as long as ducc0's, "
        f"and a first MRI slice {number(mri['jaxuq first_s'] / mri['sigpy']['seconds'])} times as "
        f"long as sigpy's. The default MRI image has {db(mri['reconstruct']['snr'])}, and a "
        f"tuned BART's {db(mri['bart']['snr'])}.",
    )
    return "\n".join(f"- {line}" for line in lines)
