"""What is true in one run of a simulation, and so which of its verdicts are wrong."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stream_app.arrays import Floats
from stream_app.events import Alert
from stream_app.offline.simulation.scenario import Scenario
from stream_app.stopping.likelihood import mixed

POWER = 0.8  # of the fixed-size test that a forecast is set beside
ROUNDING = 1e-9  # means that differ by less than this share of their size are equal
QUANTILES = 4096  # over which a capped amount is averaged


class Law(NamedTuple):
    """A reward is 0 but with probability `chance`; then it is centre + scale·z, or exp of that."""

    chance: Floats
    centre: Floats
    scale: Floats
    lognormal: bool


class Truth:
    """Arrays are [group, arm]. Drift multiplies all means alike, so it changes no lift."""

    def __init__(self, scenario: Scenario, rng: np.random.Generator | None = None) -> None:
        """Without `rng`, the world as it is written, before any spread."""
        world, experiment, self._scenario = scenario.world, scenario.experiment, scenario
        lifts = np.ones(scenario.means.shape)
        if rng:
            by_arm = rng.normal(0, world.arm_spread, len(experiment.arms))
            lifts = np.exp(by_arm + rng.normal(0, world.cell_spread, lifts.shape))
        self.means: Floats = scenario.means * lifts
        if scenario.deviations is None:
            self.means = np.minimum(self.means, 1 / world.highest_factor)
            self.variances = self.means * (1 - self.means)
            self.law = Law(self.means, np.ones_like(self.means), np.zeros_like(self.means), False)
        else:
            self.variances = (scenario.deviations * lifts) ** 2
            self.law = _law(self.means, self.variances, world.buyers, world.distribution == "lognormal")
            if experiment.reward.cap is not None:
                self.means, self.variances = _capped(self.law, experiment.reward.cap)
        self.losses = self.means.max(axis=1, keepdims=True) - self.means
        overall = scenario.weights @ self.means
        self._rounding = ROUNDING * float(np.abs(self.means).max())
        self._effects = dict(zip(experiment.arms[1:], (overall[1:] - overall[0]).tolist(), strict=True))
        self._margin = experiment.stopping.margin * abs(float(overall[0]))
        self.better = [arm for arm, effect in self._effects.items() if effect > self._rounding]

    def contradicts(self, alert: Alert) -> bool:
        """Whether the alert's claim is false. With Δ a variant's weighted mean less the control's:

        `better` claims Δ > 0, `worse` Δ < 0, and `not_better` Δ < margin × the control's mean.
        `best_in_group` claims that no rival leads its arm, or any that it calls `tied`, by as much as
        margin × the control's mean in that group.
        """
        definition, arm = self._scenario.definition, alert.arm or ""
        match alert.kind:
            case "better":
                slack = self._effects[arm]
            case "worse":
                slack = -self._effects[arm]
            case "not_better":
                slack = self._margin - self._effects[arm]
            case "best_in_group":
                means = self.means[definition.groups.index(alert.group)]
                named = map(definition.arms.index, (arm, *(alert.tied or ())))
                lead = max(np.delete(means, number).max() - means[number] for number in named)
                slack = definition.experiment.stopping.margin * abs(means[0]) - lead
            case _:
                return False
        return bool(slack <= self._rounding)

    def fixed_size(self) -> float:
        """The visitors that a classical test needs: an even split, one look, Bonferroni, 80% power.

        It is sized as if the true lifts were known, each for the easier of its verdicts.
        """
        scenario = self._scenario
        if scenario.definition.weights is None:
            variances = mixed(scenario.shares[:, None], self.means, self.variances)[1][0]
        else:
            variances = (scenario.weights**2 / scenario.shares) @ self.variances
        effects = np.array(list(self._effects.values()))
        gaps = np.maximum(np.abs(effects), self._margin - effects)
        if gaps.min() <= self._rounding:
            return math.inf
        quantile = NormalDist().inv_cdf
        z = quantile(1 - scenario.experiment.stopping.risk / (2 * len(gaps))) + quantile(POWER)
        return len(variances) * math.ceil(z * z * float(((variances[0] + variances[1:]) / gaps**2).max()))


def _law(means: Floats, variances: Floats, buyers: float, lognormal: bool) -> Law:
    """The law of an amount with this mean and variance, zeros included."""
    mean = means / buyers
    variance = (variances + means**2) / buyers - mean**2
    chance = np.full(means.shape, float(buyers))
    if not lognormal:
        return Law(chance, mean, np.sqrt(variance), False)
    log_variance = np.log1p(variance / mean**2)
    return Law(chance, np.log(mean) - log_variance / 2, np.sqrt(log_variance), True)


def _capped(law: Law, cap: float) -> tuple[Floats, Floats]:
    """The mean and variance of an amount as the experiment counts it."""
    z = np.array(list(map(NormalDist().inv_cdf, (np.arange(QUANTILES) + 0.5) / QUANTILES)))
    amounts = law.centre[..., None] + law.scale[..., None] * z
    amounts = np.minimum(np.exp(amounts) if law.lognormal else amounts, cap)
    means = law.chance * amounts.mean(axis=-1)
    return means, law.chance * (amounts**2).mean(axis=-1) - means**2
