"""Wide fields, and time and memory at scale."""

from blocks import block, fixed, gb, number, paragraphs, percent, results, seconds, span, table
from jobs import bands, covered

EXCHANGED = 64  # bytes a pixel in a step, when images are split by rows
SIDE, SPEEDUP, LINK, STEPS = 32_768, 50, 25e9, 300  # of the projection


@block
def wide_fields():
    points, skies, speed = (results(f"wide-field-{t}") for t in ("sources", "coverage", "speed"))
    by_band = span((skies[band]["mean"] for band in bands(skies) if "noise" in band), percent)
    rows = [
        (
            "`sources`",
            number(points["w phase"]),
            f"The two agree to {number(points['worst offset in beams'], 1)} beams in position and "
            f"{percent(points['worst flux difference'])}% in flux. "
            f"The job takes {seconds(points['job_s'])}",
        ),
        (
            "`coverage`",
            number(skies["w phase"]),
            f"It covers {covered(skies['all'])}% of all pixels, {covered(skies['on source'])}% on "
            f"source, and {by_band}% by band",
        ),
        (
            "`speed`",
            number(speed["w phase"]),
            f"The operator differs from ducc0's by {speed['ducc0']['error']:.1g}. "
            f"`reconstruct` takes {speed['jaxuq']['passes']} passes",
        ),
    ]
    return table("Test | w phase, radians | Found", rows)


def cases(name):
    """The samples, the pixels a side and the result of each case."""
    for case, run in results(name).items():
        samples, _, side, _ = case.split()
        yield int(float(samples)), int(side), run


@block
def scaling():
    times = "compress_s", "anchor_s", "step_s", "total_s"
    rows = (
        (f"{samples:,}", side, *(seconds(run[time]) for time in times), gb(run["peak_gb"]))
        for samples, side, run in cases("scaling-reconstruction")
    )
    return table(
        "Samples | Pixels a side | Compress | Anchor | A step | In all | Peak memory", rows
    )


@block
def scaling_job():
    ((samples, side, run),) = cases("scaling-job")
    found = run["coverage"]
    shares = {title: percent(found[band], 0) for band, title in bands(found).items()}
    return paragraphs(
        f"At {side} x {side}, from {samples:,} visibilities, it takes {seconds(run['total_s'])} "
        f"and {gb(run['peak_gb'])}.",
        table(" | ".join(("Pixels", *shares)), [("Covered, %", *shares.values())]),
    )


@block
def projection():
    _, side, run = max(cases("scaling-reconstruction"), key=lambda case: case[1])
    time, memory = run["step_s"] / side**2, 1e9 * run["peak_gb"] / side**2

    def row(devices):
        pixels = SIDE**2 / devices
        step = (time / SPEEDUP + EXCHANGED / LINK) * pixels
        return f"{devices} devices", gb(memory * pixels / 1e9), seconds(step), seconds(STEPS * step)

    setting = f"{SIDE:,} x {SIDE:,}, with s = {SPEEDUP} and B = {LINK / 1e9:g} GB/s"
    return paragraphs(
        f"In the largest case a step costs t = {number(1e9 * time)} ns a pixel, and the process "
        f"holds {fixed(memory, 0)} bytes a pixel. Split by rows, a step exchanges about "
        f"{EXCHANGED} bytes a pixel, in all-to-alls of four complex images there and back. So for "
        "P pixels on D devices, each s times as fast as this machine and linked at B bytes a "
        f"second, a step takes (t / s + {EXCHANGED} / B) P / D.",
        table(f"{setting} | Memory a device | A step | {STEPS} steps", map(row, (16, 64))),
    )
