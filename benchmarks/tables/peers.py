"""Everything that was run beside another package, whether jaxuq wins or loses."""

from typing import NamedTuple

from blocks import block, db, fixed, grouped, number, percent, results, seconds, table

AIM = 2  # times as fast as a peer


class Race(NamedTuple):
    work: str
    peer: str
    theirs: float
    later: float | None
    first: float | None
    is_cut_short: bool = False  # the peer was stopped before it reached our SNR

    def ratio(self, ours):
        if ours is None:
            return ""
        ratio = self.theirs / ours
        text = "over " * self.is_cut_short + number(ratio)
        if ratio >= AIM or self.is_cut_short:
            return text
        return f"**{text}, {'slower' if ratio < 1 else 'under the aim'}**"


def race(work, peer, theirs, ours, is_cut_short=False):
    return Race(work, peer, theirs, ours.get("later_s"), ours.get("first_s"), is_cut_short)


def radio_races():
    ours, theirs = (results("speed")[side] for side in ("jaxuq", "peers"))
    for kind in ("Compressed", "Measurements"):
        work, times = f"[A^H A](#speed), `{kind}`", ours[f"{kind.lower()}_normal"]
        yield race(work, "deepinv", theirs["deepinv_normal_s"], times)
        if kind == "Compressed":
            yield race(work, "torchkbnufft's Toeplitz", theirs["torchkbnufft_toeplitz_s"], times)
    fista = theirs["deepinv_fista"]["seconds"]
    yield race("[Wavelet MAP](#speed)", "deepinv's FISTA", fista, ours["wavelet_map"])
    wide = results("wide-field-speed")
    yield race("[A wide-field pass](#wide-fields)", "ducc0", wide["ducc0"]["seconds"], wide["pass"])
    work = "[A wide-field model](#wide-fields), from the file"
    yield Race(work, "WSClean", wide["wsclean"]["seconds"], None, wide["jaxuq"]["seconds"])


def network_races():
    ours, theirs = (results("networks")[side] for side in ("jaxuq", "peers"))
    for name, work in {"forward": "A forward pass", "training_step": "An Adam step"}.items():
        yield race(f"[{work}](#networks)", "PyTorch", theirs[f"{name}_s"], ours[name])
    for solver, run in theirs["deepinv"].items():
        is_cut_short = run["snr_db"] < ours["pnp"]["snr_db"] - 0.06  # its goal, less rounding
        work, peer = "[Plug-and-play](#networks)", f"deepinv's {solver}"
        yield race(work, peer, run["seconds"], ours["pnp"], is_cut_short)


def sampling_races():
    found = results("sampling")
    theirs, dps = found["deepinv"], found["dps"]
    for name, coverage in {"meerkat": "MeerKAT", "mask": "mask"}.items():
        run, work = found[name], f"[An effective SK-ROCK sample](#sampling), {coverage}"
        each = theirs[f"{name}_step_s"] / run["plain_ess_a_step"]
        yield Race(work, "deepinv", each, run["seconds"] / run["ess"], run["first_s"] / run["ess"])
    first = dps["step_s"] * dps["first_s"] / dps["seconds"]
    yield Race("[A DPS step](#sampling)", "deepinv", theirs["dps_step_s"], dps["step_s"], first)
    arrays = results("calibration")["thousand"]
    yield race("[RCPS on 1,000 images](#plain-arrays)", "A NumPy scan", arrays["scan_s"], arrays)


def medical_races():
    ct, mri = (results("instruments-peers")[name] for name in ("ct", "mri"))
    for beam, times in ct.items():
        work = f"[CT, there and back](#mri-and-ct), {beam} beam"
        for name in sorted(times.keys() - {"jaxuq"}, key=times.get):
            yield race(work, f"ASTRA's `{name}`", times[name], times["jaxuq"])
    peers = {"sigpy": mri["sigpy"], "BART": mri["bart"]}
    for peer, run in peers.items():
        work = "[MRI](#mri-and-ct), tuned MAP"
        yield Race(work, peer, run["seconds"], run["jaxuq"]["seconds"], mri["jaxuq first_s"])
    for peer, run in peers.items():  # its first call follows the MAP's, so is not a cold one
        work = "[MRI](#mri-and-ct), `reconstruct`"
        yield Race(work, peer, run["seconds"], mri["reconstruct"]["later_s"], None)


@block
def peer_times():
    rows = (
        (
            r.work,
            r.peer,
            "over " * r.is_cut_short + seconds(r.theirs),
            *(cell for ours in (r.later, r.first) for cell in (seconds(ours), r.ratio(ours))),
        )
        for races in (radio_races, network_races, sampling_races, medical_races)
        for r in races()
    )
    return table("Work | Peer | Its time | jaxuq | Ratio | First call | Ratio", grouped(rows))


def snrs():
    """The work, the peer, its SNR and ours."""
    speed, networks, wide = map(results, ("speed", "networks", "wide-field-speed"))
    ours, theirs = speed["jaxuq"]["wavelet_map"], speed["peers"]["deepinv_fista"]
    yield "Wavelet MAP", "deepinv's FISTA, when stopped", theirs["snr_db"], ours["snr_db"]
    for solver, run in networks["peers"]["deepinv"].items():
        ours = networks["jaxuq"]["pnp"]["snr_db"]
        yield "Plug-and-play", f"deepinv's {solver}, when stopped", run["snr_db"], ours
    mri = results("instruments-peers")["mri"]
    peers = {"sigpy": mri["sigpy"], "BART": mri["bart"]}
    for peer, run in peers.items():
        yield "MRI, tuned MAP", peer, run["snr"], run["jaxuq"]["snr"]
    for peer, run in peers.items():
        yield "MRI, `reconstruct`", peer, run["snr"], mri["reconstruct"]["snr"]
    for name, work in {"snr": "A wide-field model", "restored snr": "It, with the beam"}.items():
        yield work, "WSClean", wide["wsclean"][name], wide["jaxuq"][name]


@block
def peer_accuracy():
    lead = lambda text, is_behind: f"**{text}, worse**" if is_behind else text
    rows = [
        (work, peer, db(theirs), db(ours), lead(f"{ours - theirs:+.2f} dB", ours < theirs))
        for work, peer, theirs, ours in snrs()
    ]
    flux = results("wide-field-sources")["worst flux error"]
    theirs, ours = flux["wsclean"], flux["jaxuq"]
    cells = f"{percent(theirs)}%", f"{percent(ours)}%"
    times = lead(f"{fixed(ours / theirs, 1)} times", ours > theirs)
    rows.append(("Wide-field points: the worst flux error", "WSClean", *cells, times))
    return table("Work | Peer | Its result | jaxuq | Difference", grouped(rows))
