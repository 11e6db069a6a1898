"""Figures of other projects, which no script here measures."""

# QuantifAI (Liaudat et al. 2024), on M31 through the mask. Times are from another two-core machine.
# Its SNRs, interval lengths and verdicts are in the record of benchmarks/convex.py.
QUANTIFAI_MAP = "47 s, 1,005 iterations"
QUANTIFAI_INTERVALS = {8: "about an hour"}  # by block

# DeepMass (Jeffrey et al. 2020), on the problem of Remy et al. (2023).
DEEPMASS = {"rmse": 0.0218, "r": 0.677}
