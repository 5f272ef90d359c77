"""A real Prometheus, with the shipped configuration, rules and dashboard, scraping real workers."""

import json
import os
import re
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest
import yaml

from stream_app.streaming.local.broker import free_port, stop_process
from stream_app.streaming.local.worker import LocalWorker
from tests.kafka import Deployment, eventually

DEPLOY = Path(__file__).parents[1] / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/stream-app.json").read_text())
RULES = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"][0]["rules"]
ARMS = ["=1+1", '<script>"\\']
TOKEN = "scrape-me"


class Prometheus:
    def __init__(self, folder):
        self.folder, self.port, self.targets = folder, free_port(), []

    @contextmanager
    def running(self):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        [job] = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": self.targets}]
        job["authorization"]["credentials_file"] = "token"
        (self.folder / "token").write_text(TOKEN)
        (self.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = (
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{self.port}",
        )
        with (self.folder / "prometheus.log").open("wb") as log:
            process = subprocess.Popen(["prometheus", *flags], cwd=self.folder, stderr=log)
        try:
            yield self
        finally:
            stop_process(process)

    def query(self, expression):
        """Each series' labels and value, leaving out what is not a number."""
        with (
            suppress(OSError),
            urlopen(
                f"http://127.0.0.1:{self.port}/api/v1/query?{urlencode({'query': expression})}"
            ) as answer,
        ):
            found = json.load(answer)["data"]["result"]
            return [(each["metric"], float(each["value"][1])) for each in found if each["value"][1] != "NaN"]
        return []

    def wait_for(self, expected):
        """Until all these queries have these values at once."""
        seen = {}

        def look():
            seen.update({query: [value for _, value in self.query(query)] for query in expected})
            return seen == {query: [pytest.approx(value)] for query, value in expected.items()}

        with suppress(AssertionError):
            eventually(look)
        assert seen == {query: [pytest.approx(value)] for query, value in expected.items()}


def start_worker(deployment, port):
    environment = {**os.environ, "STREAM_APP_API_TOKEN": TOKEN}
    log = deployment.folder / f"worker-{port}.log"
    worker = LocalWorker(deployment.cluster, log, "--session-timeout=6s", port=port, environment=environment)
    deployment.workers.append(worker)
    return worker


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def watched(broker, tmp_path_factory):
    """A worker with a finished experiment, and a Prometheus that scrapes it."""
    folder = tmp_path_factory.mktemp("watched")
    with Deployment(broker.address, folder) as deployment:
        prometheus, port = Prometheus(folder), free_port()
        prometheus.targets.append(f"127.0.0.1:{port}")
        deployment.apply("shop", arms=ARMS, policy="split", reward={"window": "1s", "grace": "30s"})
        start_worker(deployment, port).wait_until_ready()
        with prometheus.running():
            deployment.visit("shop", range(3000))
            orders = [
                {"visitor_id": each["visitor_id"], "timestamp": each["timestamp"]}
                for each in deployment.events("assignments", at_least=3000)
                if int(each["visitor_id"]) % 10 < (2, 6)[ARMS.index(each["arm"])]
            ]
            deployment.send("rewards", orders)
            deployment.status_when("shop", lambda status: status.closed == 3000)
            yield deployment, prometheus


def test_every_rule_fires_when_it_should_and_only_then():
    promtool("check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml")
    promtool("test", "rules", DEPLOY / "prometheus/rules_test.yml")
    cases = yaml.safe_load((DEPLOY / "prometheus/rules_test.yml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if check["exp_alerts"]}
    assert fired == {rule["alert"] for rule in RULES}


def test_promtool_finds_no_fault_in_the_metrics_and_the_manual_lists_them(watched):
    [worker] = watched[0].workers
    request = Request(f"http://127.0.0.1:{worker.port}/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
    with urlopen(request) as answer:
        text = answer.read().decode()
    promtool("check", "metrics", input=text)
    documented = re.findall(
        r"^\| `([a-z_]+)` \|", (DEPLOY.parent / "docs/metrics.md").read_text(), re.MULTILINE
    )
    assert set(re.findall(r"# TYPE stream_app_(\w+)", text)) == set(documented)


def test_prometheus_has_the_figures_of_status_and_names_stay_text(watched):
    deployment, prometheus = watched
    [variant] = deployment.status("shop").arms
    prometheus.wait_for(
        {
            "stream_app_lift_ratio": variant.lift,
            'stream_app_lift_bound_ratio{bound="lower"}': variant.interval[0],
            'stream_app_lift_bound_ratio{bound="upper"}': variant.interval[1],
            "stream_app_verdict_risk": variant.risk_now,
            'stream_app_verdict{verdict="better"}': 1,
        }
    )
    assert {labels["arm"] for labels, _ in prometheus.query("stream_app_assignments_total")} == set(ARMS)


def test_every_dashboard_query_returns_data(watched):
    deployment, prometheus = watched
    values = {"$__rate_interval": "1m"}

    def filled(query):
        return re.sub(r"\$\w+", lambda variable: values[variable[0]], query)

    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        [(labels, _)] = eventually(lambda series=series: prometheus.query(filled(series)))
        values[f"${variable['name']}"] = labels[label]
    targets = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
    assert len(targets) > 15
    for target in targets:

        def answer(query=target["expr"]):
            deployment.visit("shop", [0])  # latencies exist only while visits come
            return prometheus.query(filled(query))

        for labels, _ in eventually(answer):
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels.keys()


def test_every_metric_that_a_rule_reads_exists(watched):
    _, prometheus = watched
    for name in {name for rule in RULES for name in re.findall(r"(?:stream_app|process)_\w+", rule["expr"])}:
        assert eventually(lambda name=name: prometheus.query(name))


def test_sums_over_workers_stay_right_as_workers_join_and_die(deployment, tmp_path):
    prometheus, ports = Prometheus(tmp_path), [free_port(), free_port()]
    prometheus.targets += [f"127.0.0.1:{port}" for port in ports]
    deployment.apply("shared", reward={"window": "1h"})

    def expect(*, workers, visitors, counted):
        prometheus.wait_for(
            {
                "sum(stream_app_serving)": workers,
                "count(stream_app_open_windows)": workers,
                "sum(stream_app_open_windows)": visitors,
                "sum(stream_app_visitors)": visitors,
                "sum(stream_app_allocation_ratio)": 1,
                "count(stream_app_consumer_lag_records)": 3 * 4 + 1,  # visits, rewards, inbox; tallies
                "sum(stream_app_consumer_lag_records{topic=~'.*visits'})": 0,
                # Each process's last count, so that the dead are remembered.
                "sum(max_over_time(stream_app_assignments_total[1h]))": counted,
                "sum(max_over_time(stream_app_assignment_latency_seconds_count[1h]))": counted,
                "sum(max_over_time(stream_app_rewards_total{result='joined'}[1h]))": visitors // 10,
            }
        )

    def trade(visitors):
        deployment.visit("shared", visitors)
        deployment.send("rewards", [{"visitor_id": n, "experiment": "shared"} for n in visitors[-1000::10]])

    with prometheus.running():
        first = start_worker(deployment, ports[0]).wait_until_ready()
        trade(range(1000))
        expect(workers=1, visitors=1000, counted=1000)
        start_worker(deployment, ports[1])
        trade(range(1000, 2000))
        expect(workers=2, visitors=2000, counted=2000)
        trade(range(2000, 3000))
        expect(workers=2, visitors=3000, counted=3000)
        first.process.kill()
        trade(range(4000))
        expect(workers=1, visitors=4000, counted=7000)
