"""One method of each family on the same problems, for docs/choosing.md."""

from blocks import block, fixed, number, percent, results, seconds, span, table


@block
def league_summary():
    before, after = zip(*(run["on source"] for run in results("league").values()), strict=True)
    whole = lambda share: f"{percent(share, 0)}%"
    return (
        f"In the [league](#the-league-table), raw error bars that claim 90% cover "
        f"{span(before, whole)} of source pixels, and calibrated ones {span(after, whole)}."
    )


@block
def league_images():
    rows = (
        (
            method,
            seconds(run["seconds"]),
            fixed(run["calls"], 0),
            fixed(run["reduced_chi2"]),
            fixed(run["snr_moved_db"], 1),
            fixed(run["snr_db"], 1),
            " / ".join(percent(share, 0) for share in run["recovered"]),
            fixed(run["false_per_1000"]),
        )
        for method, run in results("league").items()
    )
    header = "Moved, dB | SNR, dB | Points found, % | False in 1,000"
    return table(f"Method | Time | Operator calls | Reduced chi-squared | {header}", rows)


@block
def league_bars():
    change = lambda shares: " → ".join(percent(share, 0) for share in shares)
    rows = (
        (
            method,
            *(change(run[group]) for group in ("all pixels", "on source", "ball")),
            " → ".join("passes" if passes else "fails" for passes in run["passes"]),
            number(run["width"]),
        )
        for method, run in results("league").items()
    )
    return table("Method | All pixels | On source | Ball | Verdict | Width", rows)
