"""The demo: every part of the product at once, on loopback."""

import os
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from stream_app.cli.kafka import cluster_at, run
from stream_app.cli.output import console, print_json
from stream_app.config.experiment import Experiment
from stream_app.events import Alert
from stream_app.offline.fit import fit
from stream_app.offline.shop import ARMS, KINDS, Shop
from stream_app.reports.status import render
from stream_app.status import Status
from stream_app.streaming import control
from stream_app.streaming.local.broker import KAFKA_VERSION, LocalBroker, require_free
from stream_app.streaming.local.shop import STEP_SECONDS, VISITS_A_STEP, trade
from stream_app.streaming.local.worker import LocalWorker
from stream_app.tables.table import read_table

HISTORY_ROWS = 6000
LOG_EVERY = 10  # seconds between reports, where there is no terminal to redraw


def run_demo(port: int | None, *, then_exit: bool, as_json: bool) -> None:
    if port:
        require_free(port)
    screen, shop = console(stderr=as_json), Shop()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="stream-app-demo-")))
        screen.print(
            f"1. Starting Apache Kafka {KAFKA_VERSION} (the first start downloads 45 MB)", style="bold"
        )
        cluster = cluster_at(stack.enter_context(LocalBroker(folder)).address)
        # Settings meant for a real cluster stay out, or made-up verdicts would reach the team's webhook.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("STREAM_APP_")
        }
        worker = stack.enter_context(
            LocalWorker(cluster, folder / "worker.log", port=port, environment=environment)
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
        definition = run(control.apply(cluster, Experiment.from_dict(settings))).definition
        screen.print(f"   Watch:   http://127.0.0.1:{worker.port}/")
        screen.print(f"   Metrics: http://127.0.0.1:{worker.port}/metrics")
        screen.print(f"   Events:  stream-app tail assignments --broker {cluster.broker}")

        screen.print(
            f"4. Sending {VISITS_A_STEP / STEP_SECONDS:,.0f} visits a second, and their orders soon after\n",
            style="bold",
        )
        with Live(console=screen, auto_refresh=False) as live:
            view = _View(live, worker, then_exit=then_exit)
            run(trade(cluster, definition, shop, view.show))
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
