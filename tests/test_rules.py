import math
from fractions import Fraction

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st

import jaxuq as uq
from jaxuq.calibration import scores as storage

RULES = {name: uq.RCPS(0.1, 0.1, name) for name in ("hoeffding", "hoeffding-bentkus", "wsr")}
RULES["crc"] = uq.CRC(0.1)


@pytest.mark.parametrize(
    ("n", "loss", "bounds"),
    [
        (100, 0, (0.107298, 0.022763, 0.023798)),
        (100, 0.05, (0.157298, 0.107031, 0.073761)),
        (100, 0.055, (0.162298, 0.117689, 0.078758)),
        (1000, 0.05, (0.083931, 0.064014, 0.052368)),
    ],
)
def test_upper_bounds(n, loss, bounds):
    found = [rule.upper_bound(np.full(n, loss)) for rule in list(RULES.values())[:3]]
    assert found == pytest.approx(bounds, abs=1e-6)


def test_wsr_on_alternating_losses():
    assert uq.RCPS().upper_bound([0, 0.1] * 50) == pytest.approx(0.074865, abs=1e-6)


def test_fewest_images():
    assert [uq.images_needed(rule) for rule in RULES.values()] == [116, 22, 25, 9]
    assert uq.CRC(0.1)(np.ones((8, 50))) == np.inf


@pytest.mark.parametrize(
    ("n", "risks"),
    [(100, (None, 0.04240, 0.07626, 0.091)), (1000, (0.06607, 0.082, 0.09764, 0.0991))],
)
def test_the_empirical_risk_that_each_rule_allows(n, risks):
    scores = np.broadcast_to(np.arange(1, 20_001, dtype=np.float32) / 20_000, (n, 20_000))
    for rule, risk in zip(RULES.values(), risks, strict=True):
        assert 1 - rule(scores) == (-np.inf if risk is None else pytest.approx(risk, abs=8e-5))


def test_one_score_an_image_is_split_conformal():
    assert uq.CRC(0.1)(np.arange(1, 101)) == 91


@given(st.integers(1, 60), st.integers(1, 9), st.integers(1, 50), st.integers(0, 99))
def test_crc_is_the_exact_pooled_order_statistic(n, pixels, percent, seed):
    scores = np.random.default_rng(seed).normal(size=(n, pixels)).round(1)
    alpha = Fraction(percent, 100)
    misses = math.floor(n * pixels * (alpha - (1 - alpha) / n))
    expected = np.sort(scores.ravel())[n * pixels - misses - 1] if misses >= 0 else np.inf
    assert uq.CRC(percent / 100)(scores) == expected


@given(st.integers(0, 999))
def test_masks_weigh_images_equally_and_leave_out_empty_ones(seed):
    rng = np.random.default_rng(seed)
    scores, mask = rng.random((30, 6)), rng.random((30, 6)) < 0.3
    rows = [row[keep] for row, keep in zip(scores, mask, strict=True) if keep.any()]
    total = lambda scale: sum(Fraction(int((row > scale).sum()), len(row)) for row in rows)
    allowed = [s for s in scores[mask] if total(s) + 1 <= Fraction(len(rows) + 1, 5)]
    assert uq.CRC(0.2)(scores, mask) == min(allowed)


@pytest.mark.parametrize("name", ["hoeffding-bentkus", "wsr", "crc"])
def test_the_guarantee_holds_where_whole_images_fail_together(name):
    """Each score is uniform, so the risk of a scale is 1 minus the scale."""
    rng, trials = np.random.default_rng(0), 150
    risks = np.array([1 - min(RULES[name](rng.random((60, 1))), 1) for _ in range(trials)])
    if name == "crc":
        assert abs(risks.mean() - 6 / 61) < 3 * risks.std() / np.sqrt(trials)
    else:
        assert (risks > 0.1).mean() <= 0.1 + 2 * np.sqrt(0.09 / trials)
        assert risks.mean() > 0.015


def test_nan_counts_as_a_miss():
    assert uq.CRC(0.1)(np.r_[np.arange(1, 99), np.nan, np.inf]) == 91
    assert uq.CRC(0.1)(np.r_[np.arange(90), [np.nan] * 10]) == np.inf


def test_scores_on_disk_give_the_same_scale(monkeypatch):
    scores = np.random.default_rng(0).random((40, 30))
    expected = uq.RCPS()(scores)
    monkeypatch.setattr(storage, "IN_MEMORY", 8)
    assert uq.RCPS()(scores) == expected


def test_rules_run_under_jit_vmap_and_grad():
    scores, rule = np.random.default_rng(0).random((2, 40, 30), np.float32), uq.RCPS()
    np.testing.assert_array_equal(jax.jit(jax.vmap(rule))(scores), [rule(s) for s in scores])
    np.testing.assert_array_equal(jax.grad(rule)(scores[0]), scores[0] == rule(scores[0]))


@pytest.mark.parametrize(
    "make", [lambda: uq.CRC(90), lambda: uq.RCPS(0.1, 0), lambda: uq.RCPS(bound="normal")]
)
def test_bad_settings_are_refused(make):
    with pytest.raises(ValueError, match="must be"):
        make()
