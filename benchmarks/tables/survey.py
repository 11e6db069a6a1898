"""Every public method's speed, and its gaps to deepinv and to the floor."""

import statistics

from blocks import block, gb, number, paragraphs, results, seconds, span, table

SIZES = "small", "large"
FLOOR_AIM = 3  # times the floor


def gaps(to):
    return [gap for gap in results("survey")["gaps"] if gap["to"] == to]


def ratios(to):
    return {(gap["method"], gap["size"]): gap["ratio"] for gap in gaps(to)}


@block
def start_up():
    found = results("survey")["commands"]
    rows = ((name, seconds(run["seconds"]), gb(run["peak_gb"])) for name, run in found.items())
    return table("From a cold start | Time | Peak memory", rows)


@block
def survey():
    methods, floor, peer = results("survey")["methods"], ratios("floor"), ratios("deepinv")
    marked = lambda ratio, most: f"**{number(ratio)}**" if ratio and ratio > most else number(ratio)

    def cells(name, small, large):
        times = (run["eager"][call] for run in (small, large) for call in ("first_s", "later_s"))
        return (
            name,
            *map(seconds, times),
            seconds(large.get("jit", {}).get("later_s")),
            f"{1000 * large['eager']['added_gb']:,.0f} MB",
            marked(floor.get((name, "large")), FLOOR_AIM),
            " / ".join(marked(peer[name, size], 1) for size in SIZES if (name, size) in peer),
        )

    header = (
        "Method | Small: first | later | Large: first | later | under `jit` | Memory | "
        "Over the floor | Over deepinv"
    )
    again = [
        f"{name} ({span(counts, str)})"
        for name, sizes in methods.items()
        if any(counts := [run["compilations_on_new_data"] for run in sizes.values()])
    ]
    return paragraphs(
        table(header, (cells(name, **sizes) for name, sizes in methods.items())),
        f"New data of the same shape compile programs only in: {'; '.join(again)}."
        if again
        else "New data of the same shape compile nothing.",
    )


@block
def worst_gaps():
    found, wide = results("survey"), results("wide-field-speed")
    firsts = [
        sizes["small"]["eager"]["first_s"] - sizes["small"]["eager"]["later_s"]
        for sizes in found["methods"].values()
    ]

    def worst(to, *names):
        listed = (
            (name, max(gap["ratio"] for gap in gaps(to) if gap["method"] == name)) for name in names
        )
        return ", ".join(f"{name}: {number(ratio)}" for name, ratio in listed)

    rows = (
        (
            "A first call",
            f"It adds {seconds(statistics.median(firsts))} in the median, and up to "
            f"{seconds(max(firsts))}",
            "XLA compiles for each shape, so on one small problem the eager peers win. "
            "[Keep the programs](concepts.md#compilation)",
        ),
        (
            "CT outside Fourier space",
            f"Times the floor. {worst('floor', 'ct.FanBeam', 'ct.fbp')}",
            "They interpolate every pixel in every view, which the floor counts as free. Both are "
            "faster than deepinv's",
        ),
        (
            "The NUFFT",
            f"Times the floor. {worst('floor', 'NUFFT', 'compress', 'WStack')}. A wide pass takes "
            f"{number(wide['pass']['later_s'] / wide['ducc0']['seconds'])} times ducc0's",
            "FINUFFT plans and sorts at every call, and again for each w plane. "
            "[Compress](library.md#observations), and it runs once",
        ),
        (
            "Single cheap calls",
            f"Times deepinv's. {worst('deepinv', 'metrics.psnr', 'Inpainting', 'Blur')}",
            "The metric rescales, to hold in any units; `Inpainting` gathers where deepinv "
            "multiplies; `Blur` transforms its kernel anew. Each takes a few milliseconds at most",
        ),
        (
            "A solver's step",
            f"Times the floor. {worst('floor', 'MAP, multiscale', 'reconstruct, CT')}",
            "The prior's stencils and L-BFGS's sums are many passes over memory. A calibrated job "
            "takes tens of thousands of steps, which are most of its time",
        ),
    )
    return table("Gap | Size | Cause", rows)
