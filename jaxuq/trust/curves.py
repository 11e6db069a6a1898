"""Coverage against its nominal level, with an error band and a verdict."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

LEVELS = np.arange(1, 100) / 100
INDEPENDENT_LEVELS = 20  # about so many, as neighbouring ones move together
NEGLIGIBLE = 0.003  # a miss of the nominal level that is not worth a verdict


@dataclass(frozen=True)
class Curve:
    """The mean over images of how often the truth was covered, at each of the `nominal` levels.

    Chance alone keeps it within `band` of them, at all levels at once.
    """

    nominal: np.ndarray
    covered: np.ndarray
    band: np.ndarray
    images: int
    level: float  # the one to report
    is_whole: bool = True  # if not, only that level is promised, and more coverage is no fault

    def at(self, level: float) -> float:
        """How often the truth was covered at this nominal level."""
        return float(np.interp(level, self.nominal, self.covered))

    @property
    def verdict(self) -> str:
        """One of "passes", "under-covers" and "over-covers"."""
        gaps = (self.covered - self.nominal) / self.band
        at_level = np.interp(self.level, self.nominal, gaps)
        worst = gaps[np.abs(gaps).argmax()] if self.is_whole else at_level
        return "passes" if abs(worst) <= 1 else "under-covers" if worst < 0 else "over-covers"

    @property
    def passes(self) -> bool:
        """Whether it keeps its promise. An interval may over-cover, and draws may not."""
        return self.verdict == "passes" or (self.verdict == "over-covers" and not self.is_whole)


class Tally:
    """Running sums for one curve."""

    def __init__(self, nominal: np.ndarray) -> None:
        self.nominal, self.images, self.inverse_sizes = nominal, 0, 0.0
        self.total, self.squares = np.zeros((2, len(nominal)))

    def add(self, covered: np.ndarray, size: int) -> None:
        """One image's covered shares of so many values."""
        self.total, self.squares = self.total + covered, self.squares + covered**2
        self.images, self.inverse_sizes = self.images + 1, self.inverse_sizes + 1 / size

    def curve(self, significance: float, level: float, is_whole: bool) -> Curve:
        n, p = self.images, self.nominal
        mean, band = self.total / n, np.full(len(p), uniform_band(n, significance))
        if self.inverse_sizes < n > 1:
            # Many pixels make an image's share steadier than one rank, but not than they allow.
            variance = (self.squares / n - mean**2) / (n - 1)
            error = np.sqrt(np.maximum(variance, p * (1 - p) * self.inverse_sizes / n**2))
            tail = significance / (2 * INDEPENDENT_LEVELS if is_whole else 2)
            spread = stdtrit(n - 1, 1 - tail) * error + NEGLIGIBLE
            # Where pixels move together, an extreme level is passed in few images or in none.
            rare = np.minimum(p, 1 - p)
            band = np.minimum(band, spread + is_whole * rare * (n * rare < -2 * math.log(tail)))
        return Curve(p, mean, band, n, level, is_whole)


def uniform_band(count: int, significance: float) -> float:
    """For the distribution of so many uniform ranks (Dvoretzky, Kiefer and Wolfowitz; Massart)."""
    return math.sqrt(math.log(2 / significance) / (2 * count))


@dataclass(frozen=True)
class Report:
    """Curves by name. `print` gives the verdicts, and `figure()` the plot.

    `radius_ratio` is the truth's median distance from the centre over that of the draws. In many
    dimensions a ball fails for a spread that is 1% too small, so look at this too.
    """

    curves: dict[str, Curve]
    promised: tuple[str, ...]  # those that `passes` goes by
    radius_ratio: float
    failures: int  # images on which the method failed; they count as wholly missed

    @property
    def passes(self) -> bool:
        """Whether every promised curve passes."""
        return all(self.curves[name].passes for name in self.promised)

    def __bool__(self) -> bool:
        return self.passes

    def __str__(self) -> str:
        width, lines = max(map(len, self.curves)) + 2, []
        for name, curve in self.curves.items():
            note = "" if name in self.promised else " (not promised)"
            band = np.interp(curve.level, curve.nominal, curve.band)
            found = f"{curve.at(curve.level):6.1%} for {curve.level:.0%} +- {band:.1%}"
            lines.append(f"{name:{width}}{found} on {curve.images} images: {curve.verdict}{note}")
        lines.append(
            f"The truth lies {self.radius_ratio:.3g} times as far out as the method expects."
        )
        lines += [f"The method failed on {self.failures} images."] * bool(self.failures)
        last = "No test finds fault." if self.passes else "These error bars do not hold."
        return "\n".join([*lines, last])

    def figure(self) -> Any:
        """Each curve with its band, as a matplotlib Figure."""
        from jaxuq.plot import Figure  # matplotlib is slow to import

        columns = min(len(self.curves), 4)
        rows = -(-len(self.curves) // columns)
        figure = Figure((3 * columns, 3.1 * rows))
        for index, (name, curve) in enumerate(self.curves.items(), 1):
            ax, p = figure.add_subplot(rows, columns, index), curve.nominal
            ax.fill_between(p, p - curve.band, p + curve.band, color="0.85")
            ax.plot(p, p, color="0.5", linewidth=0.8)
            ax.plot(p, curve.covered, color="tab:blue" if curve.passes else "tab:red")
            ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="nominal", ylabel="covered", aspect=1)
            ax.set_title(f"{name}\n{curve.verdict}", parse_math=False)
        return figure
