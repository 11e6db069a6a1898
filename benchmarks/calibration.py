"""Calibrating plain arrays: time beside a NumPy scan of scales, and memory on a huge set."""

import threading
import time

import numpy as np
import psutil
from common import record, timed

import jaxuq as uq

SHAPE, SCALES = (256, 256), np.linspace(0, 5, 1000)
SCANNED = 20  # of the scales. Each takes as long as any other


class Repeated:
    """A long sequence of images, as if read from a file."""

    def __init__(self, images, count):
        self.images, self.count = images, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.images[index % len(self.images)].copy()


def arrays(count):
    rng = np.random.default_rng(0)
    truths, estimates = (rng.standard_normal((count, *SHAPE), np.float32) for _ in range(2))
    return truths, estimates, 1 + rng.random((count, *SHAPE), np.float32)


def huge():
    peak, process = [0], psutil.Process()

    def watch():
        while True:
            peak[0] = max(peak[0], process.memory_info().rss)
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    cases = uq.Predictions(*(Repeated(part, 100_000) for part in arrays(16)))
    seconds = timed(lambda: cases.calibrate(uq.RCPS()).adjustment)[1]
    return {"seconds": seconds, "peak_gb": peak[0] / 1e9}


def thousand():
    truths, estimates, widths = arrays(1000)
    ours = lambda: uq.Predictions(truths, estimates, widths).calibrate(uq.RCPS()).adjustment
    first, later = timed(ours)[1], timed(ours)[1]
    errors = np.abs(truths - estimates)
    losses = lambda: [(errors > np.float32(s) * widths).mean(axis=(1, 2)) for s in SCALES[:SCANNED]]
    return {"first_s": first, "later_s": later, "scan_s": timed(losses)[1] * len(SCALES) / SCANNED}


if __name__ == "__main__":
    results = {"hundred_thousand": huge(), "thousand": thousand()}
    print(results)
    record("calibration", results)
