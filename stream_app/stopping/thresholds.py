"""How large a GLR must be to stop at a given risk, and the risk that a given GLR amounts to.

With K variants, t visitors and risk δ:

- practical: ln((1 + ln t)/δ). Russac et al. (2021) use it unproved, for one joint verdict on all arms.
- per-arm: ln(2K(1 + ln t)/δ), the same with a union bound over the variants and both directions.
- proven: 3 Σ ln(1 + ln N) + m C(ln(K/δ)/m), summed over the m weighted cells of the variant and the
  control. This is Theorem 7 of Kaufmann and Koolen, "Mixture Martingales Revisited", JMLR 2021.

All three assume rates that do not drift. Arrays are [group, arm]; entry b − 1 of a result is arm b's.
"""

import math
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from stream_app.arrays import Floats
from stream_app.config.experiment import Threshold
from stream_app.errors import UserError, suggestion
from stream_app.kernels import kernel
from stream_app.stopping.likelihood import checked_cells

_NAMES = get_args(Threshold)
_LN_2_ZETA_2 = math.log(math.pi**2 / 3)
_LN_Z = math.log(1.5)


def thresholds(name: Threshold, counts: ArrayLike, weights: ArrayLike, *, risk: float) -> Floats:
    """The GLR at which each variant is decided."""
    if not 0 < risk < 1:
        raise UserError(f"The risk is {risk}. Give a number between 0 and 1, such as 0.05.")
    price, cells = _price_of_watching(name, counts, weights)
    if name == "proven":
        return price + cells * _calibration((math.log(len(price)) - math.log(risk)) / cells)
    return price - math.log(risk)


def risks(name: Threshold, counts: ArrayLike, weights: ArrayLike, *, glr: ArrayLike) -> Floats:
    """The least risk at which each variant's GLR reaches its threshold; 1 if there is none."""
    price, cells = _price_of_watching(name, counts, weights)
    evidence = np.asarray(glr, np.float64)
    if evidence.shape != price.shape or not evidence.min() >= 0:
        raise UserError(f"Give a GLR of 0 or more for each of the {len(price)} variants, not {evidence}.")
    surplus = evidence - price
    if name == "proven":
        surplus = np.array([cells * _uncalibrated(each / cells) for each in surplus]) - math.log(len(price))
    return np.exp(-np.maximum(surplus, 0.0))


def _price_of_watching(name: Threshold, counts: ArrayLike, weights: ArrayLike) -> tuple[Floats, int]:
    """The part of each variant's threshold that does not depend on the risk, and the cells in a pair."""
    if name not in _NAMES:
        raise UserError(f"There is no threshold {name!r}. {suggestion(name, _NAMES)}")
    visitors, _, beta = checked_cells(counts, None, weights)
    variants, cells = visitors.shape[1] - 1, 2 * int(np.count_nonzero(beta))
    if name == "proven":
        by_arm = 3 * np.log1p(np.log(np.maximum(visitors[beta > 0], 1.0))).sum(axis=0)
        return by_arm[0] + by_arm[1:], cells
    tests = 2 * variants if name == "per-arm" else 1
    return np.full(variants, math.log(tests * (1 + math.log(max(visitors.sum(), 1.0))))), cells


@kernel
def _calibration(level: float) -> float:
    """C(x) = 2H((W(1 + x) + ln(π²/3))/2), Kaufmann and Koolen's equation 10.

    H(y) = W(y) exp(1/W(y)) if W(y) ≥ 1/ln 1.5, and otherwise 1.5(y − ln ln 1.5).
    """
    inner = (_w(1 + level, False) + _LN_2_ZETA_2) / 2
    root = _w(inner, False)
    return 2 * root * math.exp(1 / root) if root >= 1 / _LN_Z else 3 * (inner - math.log(_LN_Z))


@kernel
def _uncalibrated(bound: float) -> float:
    """The x at which C(x) = bound, or 0 if C(0) is above it. Each step of C is undone in turn."""
    if bound == math.inf:
        return bound
    if bound >= 3 / _LN_Z:
        root = _w(math.log(bound / 2), True)  # u exp(1/u) = y is v − ln v = ln y, with v = 1/u below 1
        inner = 1 / root + math.log(root)
    else:
        inner = bound / 3 + math.log(_LN_Z)
    outer = 2 * inner - _LN_2_ZETA_2
    return outer - math.log(outer) - 1 if outer > 1 else 0.0


@kernel
def _w(value: float, below_one: bool) -> float:
    """The u ≥ 1, or the u ≤ 1, at which u − ln u = value. Newton's steps close in on it from outside."""
    root = math.exp(-value) if below_one else 2 * value
    for _ in range(60):
        step = (root - math.log(root) - value) * root / (root - 1)
        root -= step
        if abs(step) <= 1e-14 * root:
            break
    return root
