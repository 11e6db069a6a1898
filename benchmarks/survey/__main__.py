"""Time every public method, and rank its gaps to deepinv and to the FFT or FLOP floor.

Each method runs in a new process, on a small and a large problem: eagerly, on new data, and under
`jit`. Names or a size given as arguments are run alone, and replace their rows of the record.
"""

import argparse
import json
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import jax
import numpy as np
from cases import BY_STEP, COMPILED, ON_HOST
from commands import commands
from common import RESULTS, denoiser_arrays, record, run_peer
from floor import seconds_for
from measure import in_new_process
from problems import SIZES, problem

import jaxuq as uq


def peer_times(python, p, names):
    arrays = {
        name: getattr(p, name) for name in ("sky", "points", "mask", "maps", "lines", "angles")
    }
    arrays |= denoiser_arrays(uq.pretrained("radio-denoiser")) | {"names": np.array(names)}
    return run_peer(python, "peer_survey.py", arrays)


def gaps(methods):
    """Our time over the floor's or the peer's, the worst first."""
    found = [
        {"method": name, "size": size, "to": to, "ratio": seconds / row[f"{to}_s"]}
        for name, sizes in methods.items()
        for size, row in sizes.items()
        for to, seconds in (
            ("floor", row.get("jit", {}).get("later_s")),
            ("deepinv", row["eager"]["later_s"]),
        )
        if row.get(f"{to}_s")
    ]
    return sorted(found, key=lambda gap: -gap["ratio"])


def main():
    names = [*COMPILED, *ON_HOST, "commands"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {'; '.join(names)}")
    parser.add_argument("--peers", metavar="PYTHON", help="a Python that has peers.txt installed")
    parser.add_argument("--size", choices=SIZES)
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"there is no {', '.join(unknown)}")
    chosen, file = options.names or names, RESULTS / f"survey-{jax.default_backend()}.json"
    is_part = (options.names or options.size) and file.exists()
    results = json.loads(file.read_text())["results"] if is_part else {}
    sizes = [options.size] if options.size else SIZES
    methods = results.setdefault("methods", {})
    if "commands" in chosen:
        results["commands"] = commands()
        print(results["commands"], flush=True)
    for size in sizes if (chosen := [name for name in chosen if name != "commands"]) else ():
        problems = [problem(size, seed) for seed in (0, 1)]
        theirs = peer_times(options.peers, problems[0], chosen) if options.peers else {}
        for name in chosen:
            row, work = in_new_process(name, problems, size == "large" or name in BY_STEP)
            if size == "large" and (floor := work and seconds_for(work)):
                row["floor_s"] = floor
            if name in theirs:
                row["deepinv_s"] = theirs[name] * (row["steps"] if name in BY_STEP else 1)
            methods.setdefault(name, {})[size] = row
            print(size, name, json.dumps(row), flush=True)
    results["gaps"] = gaps(methods)
    for gap in results["gaps"]:
        print("{ratio:7.2f} times {to:8} {method}, {size}".format(**gap))
    record("survey", results)


if __name__ == "__main__":
    main()
