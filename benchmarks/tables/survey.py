"""Every public method's speed, and its gaps to deepinv and to the floor."""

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
