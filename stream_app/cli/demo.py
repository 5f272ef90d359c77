"""The demo: every part of the product at once, on loopback."""

import asyncio
import heapq
import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from stream_app.cli.kafka import cluster
from stream_app.cli.output import console, print_json
from stream_app.config.experiment import Experiment
from stream_app.definition import Definition
from stream_app.events import Alert, Assignment
from stream_app.offline.fit import fit
from stream_app.offline.shop import ARMS, KINDS, Shop
from stream_app.reports.status import render
from stream_app.status import Status
from stream_app.streaming import control
from stream_app.streaming.cluster import Cluster
from stream_app.streaming.local_broker import KAFKA_VERSION, LocalBroker
from stream_app.streaming.local_worker import LocalWorker
from stream_app.streaming.public import decode, publish
from stream_app.streaming.reader import reading
from stream_app.tables.table import read_table

HISTORY_ROWS = 6000
VISITS_A_STEP, STEP_SECONDS = 150, 0.1
MEAN_DELAY, LONGEST_DELAY = 0.4, 1.5  # seconds from a visit to its order
LOG_EVERY = 10  # seconds between reports, where there is no terminal to redraw


def run_demo(port: int | None, *, then_exit: bool, as_json: bool) -> None:
    screen, shop = console(stderr=as_json), Shop()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="stream-app-demo-")))
        screen.print(
            f"1. Starting Apache Kafka {KAFKA_VERSION} (the first start downloads 45 MB)", style="bold"
        )
        kafka = cluster(stack.enter_context(LocalBroker(folder)).address, "ab")
        # Settings meant for a real cluster stay out, or made-up verdicts would reach the team's webhook.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("STREAM_APP_")
        }
        worker = stack.enter_context(
            LocalWorker(kafka, folder / "worker.log", port=port, environment=environment)
        )

        screen.print(f"2. Finding groups in the histories of {HISTORY_ROWS:,} past visitors", style="bold")
        _fit(shop, folder / "shop.model", screen)
        settings = {
            "name": "checkout",
            "arms": ARMS,
            "model": str(folder / "shop.model"),
            "reward": {"window": "2s"},
        }

        screen.print(
            "3. Starting a worker and the experiment (the first start compiles kernels)", style="bold"
        )
        worker.wait_until_ready()
        definition = asyncio.run(control.apply(kafka, Experiment.from_dict(settings))).definition
        screen.print(f"   Watch:   http://127.0.0.1:{worker.port}/")
        screen.print(f"   Metrics: http://127.0.0.1:{worker.port}/metrics")
        screen.print(f"   Events:  stream-app tail assignments --broker {kafka.broker}")

        screen.print(
            f"4. Sending {VISITS_A_STEP / STEP_SECONDS:,.0f} visits a second, and their orders soon after\n",
            style="bold",
        )
        with Live(console=screen, auto_refresh=False) as live:
            view = _View(live, worker, then_exit=then_exit)
            asyncio.run(_trade(kafka, definition, shop, view.show))
        screen.line()
        if as_json:
            print_json({"status": view.status, "alerts": view.alerts})


def _fit(shop: Shop, path: Path, screen: Console) -> None:
    kinds, history = shop.history(HISTORY_ROWS)
    model, table = fit(history, reward="ordered"), read_table(history)
    model.save(path)
    groups = model.encode({name: table.series(name) for name in model.series}, len(table)).groups
    for number, (group, rule) in enumerate(model.rules().items()):
        [(kind, _)] = Counter(kinds[groups == number].tolist()).most_common(1)
        figures = f"{model.shares[number]:.0%} of visitors, {model.means[number]:.0%} order"
        screen.print(f"   {group}  {figures}: {KINDS[kind].name}")
        screen.print(f"       {rule}", style="dim")


class _View:
    def __init__(self, live: Live, worker: LocalWorker, *, then_exit: bool) -> None:
        self._live, self._worker, self._then_exit = live, worker, then_exit
        self._logged = time.monotonic()
        self.status: Status | None = None
        self.alerts: list[Alert] = []

    def show(self, status: Status, alerts: list[Alert]) -> bool:
        """Returns whether to go on."""
        self._worker.check_alive()
        self.status = status
        self.alerts += alerts
        finished = any(alert.kind == "finished" for alert in self.alerts)
        lines = [Text(f"Alert {alert.kind}: {alert.message}", "bold green") for alert in self.alerts]
        if finished and not self._then_exit:
            lines.append(Text("The bandit goes on serving each group its best arm. Ctrl-C ends the demo."))
        view = Group(render(status), *lines)
        self._live.update(view, refresh=True)
        if not self._live.console.is_terminal and (alerts or time.monotonic() > self._logged + LOG_EVERY):
            self._logged = time.monotonic()
            if not (finished and self._then_exit):
                self._live.console.print(view)
        return not (finished and self._then_exit)


async def _trade(
    kafka: Cluster, definition: Definition, shop: Shop, show: Callable[[Status, list[Alert]], bool]
) -> None:
    """Be the shop: send visits, serve the arms that come back, and send orders after a delay."""
    kinds: dict[str, int] = {}
    orders: list[tuple[float, str, int]] = []  # when to send, by whom, and when placed
    status, visitors, going_on = control.status_of(definition, None), 0, True
    async with (
        kafka.producing() as producer,
        reading(kafka, "assignments") as assignments,
        reading(kafka, "status") as statuses,
        reading(kafka, "alerts") as alerts,
    ):
        while going_on:
            step = asyncio.create_task(asyncio.sleep(STEP_SECONDS))
            visits = []
            # New visitors wait while the worker is far behind, as it is when it first compiles kernels.
            for kind, features in zip(
                *shop.visitors(VISITS_A_STEP * (len(kinds) < 5 * VISITS_A_STEP)), strict=True
            ):
                visitors += 1
                kinds[f"visitor-{visitors}"] = int(kind)
                visits.append(
                    {"experiment": definition.name, "visitor_id": f"visitor-{visitors}", "features": features}
                )
            await publish(producer, kafka.topic("visits"), visits)

            for record in await assignments.poll(0):
                served = decode(record.value, Assignment)
                if served.visitor_id in kinds and shop.converts(kinds.pop(served.visitor_id), served.arm):
                    delay = min(shop.random.exponential(MEAN_DELAY), LONGEST_DELAY)
                    heapq.heappush(
                        orders,
                        (time.monotonic() + delay, served.visitor_id, served.timestamp + int(1000 * delay)),
                    )
            due = []
            while orders and orders[0][0] <= time.monotonic():
                _, visitor, placed = heapq.heappop(orders)
                due.append({"visitor_id": visitor, "timestamp": placed})
            await publish(producer, kafka.topic("rewards"), due)

            raised = [decode(record.value, Alert) for record in await alerts.poll(0)]
            for record in await statuses.poll(200 if raised else 0):
                if record.key.decode() == definition.id:
                    status = control.status_of(definition, record.value)
            going_on = show(status, raised)
            await step
