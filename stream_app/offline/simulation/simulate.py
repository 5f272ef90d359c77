"""Runs an experiment in a world whose truth is known, on the engine that serves live traffic."""

import math
from collections.abc import Iterator
from functools import partial
from os import PathLike

import numpy as np

from stream_app.config.experiment import Experiment
from stream_app.durations import DAY
from stream_app.engine.learner.learner import REFRESH
from stream_app.engine.library.row_engine import RowEngine
from stream_app.errors import UserError, require
from stream_app.events import Alert
from stream_app.offline.runs import Progress, generator, require_whole, spread
from stream_app.offline.simulation.result import MOMENT, Run, Simulation
from stream_app.offline.simulation.scenario import Scenario
from stream_app.offline.simulation.traffic import Traffic
from stream_app.offline.simulation.truth import Truth

RUNS, VISITS = 100, 200_000
SMALLEST_BATCH, LARGEST_BATCH = 4, 1 << 18
CLOSING_STEPS = 32  # over which the last visitors' windows close
TRACE_EVERY = 8  # steps, and so about every 8% more visitors


def simulate(
    experiment: Experiment | str | PathLike[str],
    *,
    runs: int = RUNS,
    visits: int = VISITS,
    seed: int = 0,
    growth: float = REFRESH,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Run the experiment many times in its `[world]`, with no broker.

    visits: the visitors that a run enrols. `split` and `track_and_stop` end sooner if they finish.
    growth: the visitors that each plan serves, as a share of those so far. More is quicker, and coarser.
    workers: the processes to use, by default one a core. The result does not depend on it.
    progress: called with the share of the runs that is done.
    """
    require_whole("runs", runs, 1)
    require_whole("visits", visits, 1)
    require_whole("seed", seed, 0)
    require(0 < growth <= 1, f"growth is {growth}. Give a share above 0 and at most 1, such as 0.01.")
    loaded = experiment if isinstance(experiment, Experiment) else Experiment.load(experiment)
    try:
        scenario = Scenario.of(loaded)
    except UserError as error:
        raise error if loaded is experiment else UserError(f"{experiment}: {error}") from None
    years = visits * (scenario.gap or 0) / (365 * DAY)
    require(
        years < 1000,
        f"{visits:,} visitors would take {years:,.0f} years. Lower --visits, or raise visits_per_day.",
    )
    results = spread(partial(_run, scenario, int(visits), growth, seed), runs, workers, progress)
    return Simulation(scenario, int(visits), results)


def _run(scenario: Scenario, visits: int, growth: float, seed: int, number: int) -> Run:
    rng, start = generator(seed, number), scenario.definition.started_at
    truth = Truth(scenario, rng)
    traffic = Traffic(scenario, truth, rng)
    engine = RowEngine(scenario.experiment, seed=int(rng.integers(2**62)), time=start)

    def day(time: int) -> float:
        return (time - start) / DAY if scenario.gap else math.nan

    def moment() -> tuple[int, float, float, int, bool, float, bool]:
        status, verdicts = engine.status(), _verdicts(engine)
        judged = len(verdicts), any(map(truth.contradicts, verdicts))
        recommended = status.risk_now, status.recommended != truth.better
        return traffic.enrolled, day(engine.time), traffic.regret, *judged, *recommended

    steps = _steps(scenario, engine, traffic, visits, growth)
    moments = [moment() for step in steps if step % TRACE_EVERY == 0]
    alerts, verdicts = engine.alerts, _verdicts(engine)
    finished = len(verdicts) == len(scenario.definition.arms) - 1
    return Run(
        visits=traffic.enrolled,
        regret=traffic.regret,
        stop_visits=verdicts[-1].visitors if finished else math.inf,
        stop_days=day(verdicts[-1].timestamp) if finished else math.inf,
        verdicts={str(alert.arm): alert.kind for alert in verdicts},
        wrong=any(map(truth.contradicts, verdicts)),
        wrong_group=any(truth.contradicts(alert) for alert in alerts if alert.kind == "best_in_group"),
        fixed_visits=truth.fixed_size(),
        alerts=alerts,
        means=truth.means,
        rates=engine.learner.evidence.rates(),
        trace=np.array([*moments, moment()], MOMENT),
    )


def _verdicts(engine: RowEngine) -> list[Alert]:
    return [alert for alert in engine.alerts if alert.kind in ("better", "worse", "not_better")]


def _steps(
    scenario: Scenario, engine: RowEngine, traffic: Traffic, visits: int, growth: float
) -> Iterator[int]:
    """Play a run, and give each step's number once the engine has learnt from it.

    A step is as many visitors as a live plan serves. All of them are offered to the engine, which in
    active mode enrols those of the groups that it wants.
    """
    gap, lifetime = scenario.gap or 0.0, scenario.experiment.reward.lifetime_ms
    time, step = float(engine.time), 0

    def pass_time() -> int:
        engine.reward_rows(traffic.rewards(int(time)))
        engine.advance(int(time))
        engine.learn()
        return step + 1

    while traffic.enrolled < visits and (intake := float(engine.learner.plan.enrol @ scenario.shares)) > 0:
        wanted = max(SMALLEST_BATCH, growth * traffic.enrolled) / intake
        if gap:
            wanted = min(wanted, scenario.longest_step(time) / gap)
        count = min(math.ceil(wanted), LARGEST_BATCH, visits - traffic.enrolled)
        arrivals, profiles = traffic.arrive(count, time, gap)
        traffic.respond(arrivals, engine.assign_rows(arrivals, profiles))
        time += count * gap or lifetime  # with no clock, windows close before the next visitors come
        yield (step := pass_time())
    end = time + lifetime
    while gap and time < end:  # the last windows close, and may yet bring verdicts
        time += lifetime if engine.learner.finished else lifetime / CLOSING_STEPS
        yield (step := pass_time())
