"""Track-and-Stop's optimal shares beside SciPy's SLSQP, in CPU time on one core.

SLSQP maximises t subject to G_b(w) ≥ t, on a scaled problem and with exact gradients. It runs twice: with the
G_b in numpy, as SciPy's users would write them, and with our own compiled kernel for them.
"""

from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import rel_entr
from threadpoolctl import threadpool_limits

from benchmarks.timing import fastest
from stream_app.policies.shares import certified_shares, fast_shares
from stream_app.stopping.likelihood import glr, nearest_tie

PROBLEMS = 10
BERNOULLI = np.empty((0, 0))


def numpy_ties(shares, means, weights, multipliers):
    """d(μ, λ) as [variant, group, control or variant], by Newton's method from the last multipliers."""
    pairs = np.column_stack([np.zeros(len(multipliers), int), np.arange(len(multipliers)) + 1])
    rates, counts = (cells[:, pairs].transpose(1, 0, 2) for cells in (means, shares))
    levers = weights[:, None] * [-1, 1]
    low, high = np.full((2, len(multipliers)), [[-np.inf], [np.inf]])
    for _ in range(100):
        pulls = multipliers[:, None, None] * levers / counts
        roots = np.sqrt((1 + pulls) ** 2 - 4 * pulls * rates)
        tied = (2 * rates / np.maximum(1 + pulls + roots, 1e-300)).clip(1e-15, 1 - 1e-15)
        left = (levers * tied).sum(axis=(1, 2))
        if np.abs(left).max() < 1e-11:
            break
        low, high = np.where(left > 0, multipliers, low), np.where(left > 0, high, multipliers)
        step = multipliers + left / (levers**2 * tied * (1 - tied) / (roots * counts)).sum(axis=(1, 2))
        multipliers[:] = np.where((low <= step) & (step <= high), step, (low + high) / 2)
    return rel_entr(rates, tied) + rel_entr(1 - rates, 1 - tied)


def compiled_ties(shares, means, weights, multipliers):
    divergences = np.empty((len(multipliers), len(means), 2))
    for variant, guess in enumerate(multipliers):
        _, multipliers[variant] = nearest_tie(
            shares, means, BERNOULLI, weights, variant + 1, 0.0, guess, divergences[variant]
        )
    return divergences


def slsqp(means, weights, traffic, mode, *, ties, tolerance):
    groups, arms = means.shape
    # The variables are near 1: shares = spread @ variables, and budgets @ variables = 1.
    if mode == "agnostic":
        spread, budgets = np.kron(traffic[:, None], np.eye(arms)) / arms, np.full((1, arms), 1 / arms)
    else:
        spread = np.diag(np.repeat(weights if mode == "active" else traffic, arms)) / arms
        by_group = np.kron(np.eye(groups), np.full(arms, 1 / arms))
        budgets = spread.sum(axis=0, keepdims=True) if mode == "active" else by_group
    multipliers, variants, latest = np.zeros(arms - 1), np.arange(arms - 1), {}

    def gradients(x):
        """Of each G_b. It is homogeneous in the shares, so its value is its gradient times them."""
        if (key := x.tobytes()) not in latest:
            divergences = ties((spread @ x[:-1]).reshape(groups, arms), means, weights, multipliers)
            by_cell = np.zeros((arms - 1, groups, arms))
            by_cell[:, :, 0], by_cell[variants, :, variants + 1] = divergences[:, :, 0], divergences[:, :, 1]
            latest[key] = by_cell.reshape(arms - 1, -1) @ spread
        return latest[key]

    start = np.ones(spread.shape[1] + 1)
    unit = (gradients(start) @ start[:-1]).min()
    sums = np.column_stack([budgets, np.zeros(len(budgets))])
    downhill = np.append(np.zeros(len(start) - 1), -1.0)
    result = minimize(
        lambda x: -x[-1],
        start,
        jac=lambda x: downhill,
        method="SLSQP",
        bounds=[(1e-6, None)] * len(start),
        constraints=[
            {"type": "eq", "fun": lambda x: sums @ x - 1, "jac": lambda x: sums},
            {
                "type": "ineq",
                "fun": lambda x: gradients(x) @ x[:-1] / unit - x[-1],
                "jac": lambda x: np.column_stack([gradients(x) / unit, np.full(arms - 1, -1.0)]),
            },
        ],
        options={"ftol": tolerance, "maxiter": 1000},
    )
    return (spread @ result.x[:-1]).reshape(groups, arms)


def problems(variants, groups):
    """Base rates from 3% to 30%, and lifts of 5% to 40% either way that vary by group."""
    rng = np.random.default_rng(0)
    for _ in range(PROBLEMS):
        lifts = rng.choice([-1, 1], variants) * rng.uniform(0.05, 0.4, variants)
        lifts = np.column_stack([np.zeros(groups), lifts * rng.uniform(0.5, 1.5, (groups, variants))])
        yield rng.uniform(0.03, 0.3, (groups, 1)) * (1 + lifts), *rng.dirichlet(np.full(groups, 5), 2)


def race(variants, groups, mode):
    given = list(problems(variants, groups))
    least = [certified_shares(*problem, mode).characteristic_time for problem in given]

    def measure(solve, runs):
        """The time for one problem, and by how much the worst answer exceeds T*."""
        seconds, answers = fastest(lambda: [solve(*problem, mode) for problem in given], runs)
        times = [
            shares.sum() / glr(shares, shares * means, weights).min()
            for shares, (means, weights, _) in zip(answers, given, strict=True)
        ]
        return seconds / PROBLEMS, max(np.max(np.divide(times, least)) - 1, 0)

    print(f"\n{f'{variants} variants × {groups} groups, {mode}':<44}{'µs each':>10}{'over T*':>9}")
    for aim, solve, tolerance in (
        ("exact", lambda *problem: certified_shares(*problem).shares, 1e-10),
        ("to track", fast_shares, 1e-3),
    ):
        ours, excess = measure(solve, runs=10)
        print(f"  {f'{aim}: stream-app':<42}{ours * 1e6:10,.0f}{excess:9.0e}")
        for name, ties in (("numpy", numpy_ties), ("our kernel", compiled_ties)):
            theirs, excess = measure(partial(slsqp, ties=ties, tolerance=tolerance), runs=2)
            peer = f"{aim}: SLSQP with {name}"
            print(f"  {peer:<42}{theirs * 1e6:10,.0f}{excess:9.0e}  {theirs / ours:,.0f}×", flush=True)


def main():
    with threadpool_limits(1):
        for mode in ("proportional", "active", "agnostic"):
            race(5, 6, mode)
        race(2, 2, "proportional")
        race(10, 12, "proportional")


if __name__ == "__main__":
    main()
