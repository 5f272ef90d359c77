"""Deciding and learning in the library, beside Vowpal Wabbit, MABWiser and River, in CPU time on one core.

Everyone meets the same visitors. We get them as a pandas frame with plain text columns. The peers get their
own forms, made before the clock starts: a one-hot matrix for MABWiser, and lines of text for Vowpal Wabbit.
The mean reward shows that each learns.

Only we also encode the frame, remember each visitor, join rewards by id and test for verdicts. So in batches
MABWiser runs twice more: from the same frame, and like for like, which adds a dictionary of visitors.
"""

import argparse
from functools import partial
from typing import get_args

import numpy as np
import pandas as pd
import vowpalwabbit
from mabwiser.mab import MAB, LearningPolicy
from river import bandit
from threadpoolctl import threadpool_limits

from benchmarks.timing import fastest
from stream_app import Engine, Experiment, fit, replay
from stream_app.config.experiment import PolicyName

ARMS = ("a", "b", "c", "d")
NUMBERS = list(range(len(ARMS)))
LEVELS = {"device": 3, "channel": 5, "region": 8}
VALUES = {name: [f"{name}{level}" for level in range(levels)] for name, levels in LEVELS.items()}
ONE_HOTS = {name: dict(zip(values, np.eye(len(values)), strict=True)) for name, values in VALUES.items()}
BARE, FRAMED, ALIKE = TERMS = "", ", from the frame", ", like for like"
SLOWEST_PEERS_VISITORS = 5_000  # a peer that decides call by call costs the same for each, so it gets fewer


class Crowd:
    """Visitors, and what each would do on each arm. With context, the best arm depends on the device."""

    def __init__(self, size, contextual, seed, text_ids=False):
        rng = np.random.default_rng(seed)
        self.size, self.contextual = size, contextual
        self.ids = rng.permutation(size) + 10**9
        if text_ids:
            self.ids = np.array(rng.bytes(16 * size).hex(" ", 16).split(), object)
        codes = {name: rng.integers(levels, size=size) for name, levels in LEVELS.items()}
        age = rng.normal(size=size)
        rates = np.tile([0.08, 0.10, 0.12, 0.09], (size, 1))
        if contextual:
            rates[np.arange(size), codes["device"]] += 0.1
            rates += 0.03 * (codes["channel"] < 2)[:, None] + 0.03 * (age > 0)[:, None]
        self.outcomes = (rng.random(rates.shape) < rates).astype(np.int64)
        columns = {name: np.take(values, codes[name]) for name, values in VALUES.items()}
        self.frame = pd.DataFrame(columns | {"age": age})
        self.matrix = one_hot(self.frame)
        self.shown = rng.integers(len(ARMS), size=size)  # in a log of a past even split

    def frames(self, size):
        return [self.frame[start : start + size].copy() for start in range(0, self.size, size)]

    def records(self, count):
        return self.frame[:count].to_dict("records") if self.contextual else [None] * count

    def lines(self, count):
        return [
            "| {device} {channel} {region} age:{age:.3f}".format(**row) if row else "| constant"
            for row in self.records(count)
        ]


def one_hot(frame):
    blocks = []
    for name, rows in ONE_HOTS.items():
        codes, values = frame[name].array.factorize()
        blocks.append(np.array([rows[value] for value in values.tolist()]).take(codes, 0))
    return np.column_stack([*blocks, frame["age"].to_numpy()])


def experiment(policy):
    # `split` and `track_and_stop` stop enrolling at their verdicts, and would then have less to do.
    stopping = {"min_duration": "365d"} if policy in ("split", "track_and_stop") else {}
    return Experiment.from_dict({"name": "benchmark", "arms": ARMS, "policy": policy, "stopping": stopping})


def fitted_model():
    history = Crowd(20_000, True, seed=0)
    return fit(history.frame.assign(reward=history.outcomes[:, 0]), reward="reward")


def mabwiser(policy, crowd):
    """It must be fitted before its first decision, here on one visitor an arm."""
    peer = MAB(NUMBERS, policy)
    peer.fit(NUMBERS, [1] * len(ARMS), crowd.matrix[: len(ARMS)] if crowd.contextual else None)
    return peer


def mabwiser_policies(crowd):
    if crowd.contextual:
        return {"LinUCB": LearningPolicy.LinUCB(alpha=0.4), "LinGreedy": LearningPolicy.LinGreedy(0.04)}
    return {"UCB1": LearningPolicy.UCB1(alpha=0.15), "EpsilonGreedy": LearningPolicy.EpsilonGreedy(0.04)}


# Each contestant prepares its input, and returns the work to be timed. That gives visitors and mean reward.


def our_batches(policy, model, crowd, size):
    starts, frames = range(0, crowd.size, size), crowd.frames(size)

    def work():
        engine, earned, rows = Engine(experiment(policy), model), 0, np.arange(size)
        for start, frame in zip(starts, frames, strict=True):
            ids = crowd.ids[start : start + size]
            buyers = ids[crowd.outcomes[start + rows, engine.assign_many(ids, frame).arm_number] > 0]
            engine.reward_many(buyers)
            earned += len(buyers)
        return engine.status().visitors, earned

    return work


def mabwiser_batches(policy, crowd, size, terms):
    starts, frames = range(0, crowd.size, size), crowd.frames(size)

    def work():
        peer, earned, rows, served = mabwiser(policy, crowd), 0, np.arange(size), {}
        for start, frame in zip(starts, frames, strict=True):
            # Without context, only the number of rows counts.
            contexts = one_hot(frame) if terms and crowd.contextual else crowd.matrix[start : start + size]
            arms = peer.predict(contexts)
            if terms == ALIKE:
                arms = map(served.setdefault, crowd.ids[start : start + size].tolist(), arms)
            arms = np.fromiter(arms, np.int64, size)
            rewards = crowd.outcomes[start + rows, arms]
            peer.partial_fit(arms, rewards, contexts if crowd.contextual else None)
            earned += rewards.sum()
        return crowd.size, earned

    return work


def river_batches(crowd, size):
    """River has no batch call, so it decides for each visitor of a batch and then learns from each."""
    count = min(crowd.size, SLOWEST_PEERS_VISITORS // (10 if crowd.contextual else 1))
    outcomes = crowd.outcomes[:count].tolist()
    contexts = [{column: x for column, x in enumerate(row) if x} for row in crowd.matrix[:count].tolist()]

    def work():
        peer, earned = (
            bandit.LinUCBDisjoint(seed=0) if crowd.contextual else bandit.EpsilonGreedy(0.04, seed=0),
            0,
        )
        for start in range(0, count, size):
            rows = range(start, min(start + size, count))
            if crowd.contextual:
                for row, arm in [(row, peer.pull(NUMBERS, contexts[row])) for row in rows]:
                    peer.update(arm, contexts[row], outcomes[row][arm])
                    earned += outcomes[row][arm]
            else:
                for row, arm in [(row, peer.pull(NUMBERS)) for row in rows]:
                    peer.update(arm, outcomes[row][arm])
                    earned += outcomes[row][arm]
        return count, earned

    return work


def wabbit(crowd, size, replaying=False):
    """Nor has Vowpal Wabbit. It gives each arm's chance, and leaves the draw to its caller."""
    count = min(crowd.size, SLOWEST_PEERS_VISITORS)
    lines, outcomes = crowd.lines(count), crowd.outcomes[:count].tolist()
    draws, shown = np.random.default_rng(0).random(count).tolist(), crowd.shown[:count].tolist()

    def decide(peer, row):
        left = draws[row]
        for arm, chance in enumerate(peer.predict(lines[row])):
            if (left := left - chance) < 0 or arm == NUMBERS[-1]:
                return row, arm, chance
        raise AssertionError("Vowpal Wabbit gave too few chances.")

    def work():
        peer, earned = vowpalwabbit.Workspace(f"--cb_explore {len(ARMS)} --epsilon 0.04 --quiet"), []
        for start in range(0, count, size):
            for row, arm, chance in [decide(peer, row) for row in range(start, min(start + size, count))]:
                if not replaying or arm == shown[row]:
                    peer.learn(f"{arm + 1}:{-outcomes[row][arm]}:{chance} {lines[row]}")
                    earned.append(outcomes[row][arm])
        peer.finish()
        return count, count * np.mean(earned)

    return work


def our_calls(policy, model, crowd):
    visitors = list(zip(crowd.ids.tolist(), crowd.records(crowd.size), crowd.outcomes.tolist(), strict=True))
    numbers = dict(zip(ARMS, NUMBERS, strict=True))

    def work():
        engine, earned = Engine(experiment(policy), model), 0
        for visitor, features, outcomes in visitors:
            if outcomes[numbers[engine.assign(visitor, features).arm]]:
                engine.reward(visitor)
                earned += 1
        return engine.status().visitors, earned

    return work


def mabwiser_calls(policy, crowd, replaying=False):
    count = min(crowd.size, SLOWEST_PEERS_VISITORS // (5 if crowd.contextual else 1))
    outcomes, shown = crowd.outcomes[:count].tolist(), crowd.shown[:count].tolist()
    contexts = list(crowd.matrix[:count, None]) if crowd.contextual else [None] * count

    def work():
        peer, earned = mabwiser(policy, crowd), []
        for context, its_outcomes, its_arm in zip(contexts, outcomes, shown, strict=True):
            arm = peer.predict(context)
            if not replaying or arm == its_arm:
                peer.partial_fit([arm], [its_outcomes[arm]], context)
                earned.append(its_outcomes[arm])
        return count, count * np.mean(earned)

    return work


def our_replay(policy, model, crowd):
    """This includes reading the data frame, and checking that the log was randomised."""
    rewards = crowd.outcomes[np.arange(crowd.size), crowd.shown]
    log = (crowd.frame if model else pd.DataFrame()).assign(arm=np.take(ARMS, crowd.shown), reward=rewards)

    def work():
        result = replay(experiment(policy), log, arm="arm", reward="reward", model=model)
        return result.rows, result.rows * result.mean_reward

    return work


def race(title, ours, peers, beside, runs):
    """Print everyone's cost, and ours against the fastest of the peers whose names begin with `beside`."""

    def measure(work):
        seconds, (visitors, earned) = fastest(work, runs)
        return seconds / visitors * 1e6, earned / visitors

    theirs = {name: measure(work) for name, work in peers.items()}
    rivals = [name for name in theirs if name.startswith(beside)]
    bars = [
        min((name for name in rivals if name.endswith(terms)), key=theirs.get)
        for terms in TERMS
        if any(name.endswith(terms) for name in rivals)
    ]
    print(f"\n{title:<58}{'µs each':>8}{'reward':>8}  beside {'; '.join(bars)}")
    for name, (cost, reward) in theirs.items():
        print(f"  {name:<56}{cost:8.2f}{reward:8.3f}")
    for policy in get_args(PolicyName):
        cost, reward = measure(ours(policy))
        ratios = "".join(f"{theirs[name][0] / cost:6.1f}×" for name in bars)
        print(f"  {'stream-app ' + policy:<56}{cost:8.2f}{reward:8.3f}{ratios}", flush=True)


def main(arguments=None):
    rows = ["batches", "calls", "replay"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=rows, action="append")
    parser.add_argument("--batch", type=int, action="append", help="by default 100, 1,000 and 10,000")
    parser.add_argument("--visitors", type=int, action="append", help="of calls and replay: 2,000 and 20,000")
    parser.add_argument("--text-ids", action="store_true", help="32 characters, in place of whole numbers")
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    rows = options.only or rows
    with threadpool_limits(1):
        for model in (None, fitted_model()):
            kind = "four features" if model else "no context"
            crowd_of = partial(Crowd, contextual=bool(model), seed=options.seed, text_ids=options.text_ids)
            for size in (options.batch or [100, 1_000, 10_000]) * ("batches" in rows):
                batches(crowd_of(size * min(max(200_000 // size, 1), 200)), size, model, kind, options.runs)
            for size in options.visitors or [2_000, 20_000]:
                for row in ("calls", "replay"):
                    if row in rows:
                        singly(crowd_of(size), row == "replay", model, kind, options.runs)


def batches(crowd, size, model, kind, runs):
    peers = {
        f"MABWiser {name}{terms}": mabwiser_batches(policy, crowd, size, terms)
        for name, policy in mabwiser_policies(crowd).items()
        for terms in (TERMS if crowd.contextual else (BARE, ALIKE))
    }
    peers |= {"Vowpal Wabbit": wabbit(crowd, size), "River": river_batches(crowd, size)}
    title = f"{crowd.size:,} visitors in batches of {size:,}, {kind}"
    race(title, lambda policy: our_batches(policy, model, crowd, size), peers, "", runs)


def singly(crowd, replaying, model, kind, runs):
    policies = mabwiser_policies(crowd).items()
    peers = {f"MABWiser {name}": mabwiser_calls(policy, crowd, replaying) for name, policy in policies}
    peers["Vowpal Wabbit"] = wabbit(crowd, 1, replaying)
    title = f"Replay of {crowd.size:,} rows" if replaying else f"{crowd.size:,} visitors one at a time"
    ours = partial(our_replay if replaying else our_calls, model=model, crowd=crowd)
    race(f"{title}, {kind}", ours, peers, "MABWiser", runs)


if __name__ == "__main__":
    main()
