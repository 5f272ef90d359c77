"""Runs a randomised log through Kafka and a worker."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from stream_app.arrays import Floats, Ints
from stream_app.config.experiment import Experiment
from stream_app.durations import MINUTE, SECOND
from stream_app.engine.library.engine import Engine
from stream_app.errors import UserError, require
from stream_app.events import Alert, Assignment
from stream_app.offline.replay.reading import read_log
from stream_app.offline.replay.result import Replay
from stream_app.offline.runs import generator, require_whole
from stream_app.status import Status
from stream_app.streaming import control
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.kafka.reader import Reader, reading
from stream_app.streaming.public import decode, publish

SMALLEST_BATCH, GROWTH = 100, 0.02
PATIENCE = 120  # seconds
LONGEST_WAIT = 2 * MINUTE  # for windows to close


class _Rewards:
    """Gives a visitor the reward of an unused row with the same group and arm, or their own if known."""

    def __init__(self, rewards: Floats, groups: Ints, seed: int) -> None:
        self._rewards, self._groups = rewards, groups
        self._complete = not np.isnan(rewards).any()
        shuffle = np.random.default_rng(seed).permutation
        self._pools = {
            group: [shuffle(column[~np.isnan(column)]).tolist() for column in rewards[groups == group].T]
            for group in np.unique(groups).tolist()
        }

    def draw(self, row: int, arm: int) -> float:
        return float(self._rewards[row, arm] if self._complete else self._pools[self._groups[row]][arm].pop())

    def batches(self) -> Iterator[list[int]]:
        """Rows to send: never more than could all be given one arm, or some would earn a false 0."""
        row = sent = 0
        while row < len(self._groups):
            room = {group: min(map(len, pools)) for group, pools in self._pools.items()}
            spent, batch = {group for group, left in room.items() if not left}, list[int]()
            while row < len(self._groups) and len(batch) < max(SMALLEST_BATCH, GROWTH * sent):
                group = self._groups[row]
                if group not in spent:
                    if not room[group]:
                        break
                    room[group] -= 1
                    batch.append(row)
                row += 1
            sent += len(batch)
            yield batch


async def replay_live(cluster: Cluster, path: Path, file: Path, *, seed: int = 0, **columns: Any) -> Replay:
    """`columns` name the log's, as for a replay in memory."""
    require_whole("seed", seed, 0)
    experiment = Experiment.load(path)
    grouping = Engine(experiment).grouping
    require(experiment.seasons is None, "--live sends every row now, so it has no seasons. Replay in memory.")
    log = read_log(experiment, file, grouping.model, **columns)
    # Rewards are drawn by group and arm, which fixed shares do not tilt, however unequal.
    if columns.get("probability"):
        log = log.evened(generator(seed, 0))
    rewards = _Rewards(log.rewards, log.profiles(grouping).groups, seed)
    columns = {feature.name: log.table.find(feature.name) for feature in grouping.features}
    rows = [{name: row[column] for name, column in columns.items()} for row in log.table.records()]
    definition, name = (await _start(cluster, experiment)).definition, experiment.name

    earned: list[float] = []
    async with cluster.producing() as producer, reading(cluster, "assignments") as assignments:
        await assignments.skip_to_end()
        for batch in rewards.batches():
            waiting = {f"replay-{definition.id}-{seed}-{row}": row for row in batch}
            visits = (
                {"experiment": name, "visitor_id": key, "features": rows[row]} for key, row in waiting.items()
            )
            await publish(producer, cluster.topic("visits"), visits)
            enrolled = [each for each in await _assigned(assignments, set(waiting)) if each.reason == "new"]
            values = [
                rewards.draw(waiting[each.visitor_id], definition.arms.index(each.arm)) for each in enrolled
            ]
            shared = {"experiment": name, "event": experiment.reward.event}
            paid = (
                {**shared, "visitor_id": each.visitor_id, "value": value, "timestamp": each.timestamp}
                for each, value in zip(enrolled, values, strict=True)
                if value
            )
            await publish(producer, cluster.topic("rewards"), paid)
            earned += values

    status = await _settled(cluster, experiment, len(earned))
    async with reading(cluster, "alerts") as reader:
        alerts = [decode(record.value, Alert) async for records in reader.to_end() for record in records]
    return Replay(
        rows=len(rows),
        used=len(earned),
        mean_reward=sum(cell.reward_so_far for cell in status.cells) / len(earned) if earned else None,
        alerts=[alert for alert in alerts if alert.alert_id.startswith(f"{definition.id}/")],
        status=status,
    )


async def _start(cluster: Cluster, experiment: Experiment) -> control.Applied:
    for _ in range(30):  # one may be just starting
        if await control.worker_count(cluster):
            break
        await asyncio.sleep(0.5)
    else:
        raise UserError(f"no worker is running for the prefix {cluster.prefix!r}. Start `stream-app worker`.")
    applied = await control.apply(cluster, experiment)
    [status] = await control.statuses(cluster, experiment.name)
    require(
        not status.visitors,
        f"{experiment.name} already has {status.visitors:,} visitors, and the log would be mixed with them. "
        "Give the experiment another name, or stop and delete it.",
    )
    return applied


async def _assigned(reader: Reader, visitors: set[str]) -> list[Assignment]:
    found: list[Assignment] = []
    try:
        async with asyncio.timeout(PATIENCE):
            while len(found) < len(visitors):
                assignments = (decode(record.value, Assignment) for record in await reader.poll())
                found += [each for each in assignments if each.visitor_id in visitors]
    except TimeoutError:
        raise UserError(
            "visits got no assignment. Look at the worker's log and `stream-app tail rejected`."
        ) from None
    return found


async def _settled(cluster: Cluster, experiment: Experiment, visitors: int) -> Status:
    """The status once every window has closed, unless that would take long."""
    waits = experiment.reward.lifetime_ms <= LONGEST_WAIT
    deadline = asyncio.get_running_loop().time() + PATIENCE + LONGEST_WAIT / SECOND
    while asyncio.get_running_loop().time() < deadline:
        await asyncio.sleep(0.5)
        [status] = await control.statuses(cluster, experiment.name)
        if (status.closed + status.void if waits else status.visitors) >= visitors:
            return status
    raise UserError("the worker stopped reporting. Look at its log, then at `stream-app status`.")
