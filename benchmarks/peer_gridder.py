"""The peer's half of wide_field.py. It runs in the peers' environment, and prints JSON."""

import json
import os
import sys
import time

import numpy as np
from ducc0.wgridder.experimental import dirty2vis, vis2dirty


def main(path):
    p = dict(np.load(path))
    options = {"uvw": p["metres"], "freq": p["frequencies"], "epsilon": 6e-5, "do_wgridding": True}
    options |= dict.fromkeys(("pixsize_x", "pixsize_y"), float(p["cell"]))
    options |= {"flip_v": True, "divide_by_n": False, "nthreads": os.cpu_count()}
    sky, times = np.ascontiguousarray(p["sky"].T, np.float32), []
    for _ in range(3):
        start = time.perf_counter()
        seen = dirty2vis(dirty=sky, **options)
        vis2dirty(vis=seen, npix_x=len(sky), npix_y=len(sky), **options)
        times.append(time.perf_counter() - start)
    error = np.linalg.norm(seen.ravel() - p["clean"]) / np.linalg.norm(seen)
    print(json.dumps({"seconds": float(np.median(times)), "error": float(error)}))


if __name__ == "__main__":
    main(sys.argv[1])
