"""The example storefront, which uses OpenFeature's own provider for Node."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import requests

EXAMPLE = Path(__file__).parents[1] / "examples" / "storefront"


def test_the_storefront_serves_arms_reports_orders_and_falls_back_to_the_control(deployment, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "storefront", ignore=shutil.ignore_patterns("node_modules"))
    subprocess.run(["npm", "install", "--no-audit", "--no-fund"], cwd=folder, check=True, capture_output=True)
    deployment.json("apply", folder / "experiment.toml")
    worker = deployment.worker(session_timeout="30s").wait_until_ready()
    settings = {"WORKER_URL": f"http://127.0.0.1:{worker.port}", "PORT": "0", "TIMEOUT_MS": "2000"}
    with subprocess.Popen(
        ["node", "server.js"], cwd=folder, env=os.environ | settings, stdout=subprocess.PIPE, text=True
    ) as shop:
        try:
            url = shop.stdout.readline().strip()

            def shown(visitor):
                return re.search(
                    r'data-arm="(.*?)"', requests.get(url, cookies={"visitor": visitor}, timeout=30).text
                )[1]

            for visitor in map(str, range(30)):
                shown(visitor)
            arms = {each["visitor_id"]: each["arm"] for each in deployment.events("assignments", at_least=30)}
            assert set(arms.values()) == {"classic", "one-page", "express"}
            assert {visitor: shown(visitor) for visitor in arms} == arms

            in_variant = next(visitor for visitor, arm in arms.items() if arm != "classic")
            requests.post(url, cookies={"visitor": in_variant}, timeout=30)
            deployment.status_when("storefront", lambda status: status.rewards.joined == 1)
            worker.process.send_signal(signal.SIGSTOP)
            assert shown(in_variant) == "classic"
        finally:
            shop.kill()
