"""The commands that talk to Kafka."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from confluent_kafka.admin import AclBinding, NewTopic

from stream_app import UserError
from stream_app.cli.results import roll_out
from stream_app.status import ArmStatus, CellStatus, RewardCounts, Status
from stream_app.streaming import control
from stream_app.streaming.kafka.topics import TOPICS, ensure_topics
from stream_app.streaming.local.broker import LocalBroker, free_port
from tests.kafka import PATIENCE, Deployment, command, eventually


def refusal(result):
    assert result.returncode == 2, result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr


def test_an_experiments_whole_life(served, tmp_path):
    file = tmp_path / "life.toml"
    file.write_text(
        'name = "life"\narms = ["a", "[red]b", "c"]\ngroup_by = "device"\ngroups = ["phone", "desk"]\n'
    )
    assert served.json("apply", file)["created"]
    before = served.json("status", "life")
    assert (before["state"], before["visitors"], len(before["cells"])) == ("running", 0, 6)

    (tmp_path / "visits.csv").write_text("Visitor_ID;device\n007;phone\n7;desk\n")
    (tmp_path / "rewards.csv").write_text("visitor_id;value\n007;12,50\n")
    assert served.json("send", "visits", tmp_path / "visits.csv", "--experiment", "life")["sent"] == 2
    assert served.json("send", "rewards", tmp_path / "rewards.csv")["sent"] == 1
    served.status_when("life", lambda status: (status.visitors, status.rewards.joined) == (2, 1))
    lines = map(json.loads, served.command("tail", "assignments", "--exit").stdout.splitlines())
    assert {e["visitor_id"]: e["group"] for e in lines if e["experiment"] == "life"} == {
        "007": "phone",
        "7": "desk",
    }
    assert "[red]b" in served.command("status", "life").stdout

    file.write_text(file.read_text().replace(', "c"', ""))
    assert served.json("apply", file)["changes"] == ["arms: drop c; its visitors get the control"]
    assert "is running" in refusal(served.command("delete", "life"))
    assert served.json("stop", "life", "--serve", "phone=[red]b")["serve"] == {"phone": "[red]b", "desk": "a"}

    def reaches_the_worker():
        served.visit("life", ["later"], features={"device": "phone"})
        return ("[red]b", "stopped") in {
            (e["arm"], e["reason"]) for e in served.events("assignments", "life")
        }

    eventually(reaches_the_worker)
    assert served.json("delete", "life")["state"] == "deleted"
    assert "no experiment 'life'" in refusal(served.command("status", "life"))

    def stored():
        for topic in ("assigner-changelog", "learner-changelog", "plans", "status"):
            latest = {(r.partition(), r.key()): r.value() for r in served.records(topic)}
            yield from (
                key for (_, key), value in latest.items() if key.startswith(b"life@") and value is not None
            )

    eventually(lambda: not list(stored()))


def test_of_simultaneous_changes_one_wins_and_the_others_are_told(deployment):
    deployment.apply("race")

    async def race():
        acts = (control.revise(deployment.cluster, "race", lambda d: d.after("pause")) for _ in range(6))
        return await asyncio.gather(*acts, return_exceptions=True)

    results = asyncio.run(race())
    won = [result.revision for result in results if not isinstance(result, UserError)]
    assert sorted(won) == list(range(2, 2 + len(won)))
    assert 1 <= len(won) < 6


def test_a_randomised_log_replayed_through_a_worker_raises_the_alert(served, tmp_path):
    random = np.random.default_rng(0)
    arms = random.integers(0, 2, 8000)
    rows = (f"{'ab'[arm]},{int(random.random() < (0.1, 0.25)[arm])}\n" for arm in arms)
    (tmp_path / "log.csv").write_text("shown,bought\n" + "".join(rows))
    (tmp_path / "x.toml").write_text(
        'name = "replayed"\narms = ["a", "b"]\npolicy = "split"\n[reward]\nwindow = "2s"\n'
    )
    arguments = (
        "replay",
        tmp_path / "x.toml",
        tmp_path / "log.csv",
        "--arm",
        "shown",
        "--reward",
        "bought",
        "--live",
    )
    result = served.json(*arguments)
    assert [(alert["kind"], alert.get("arm")) for alert in result["alerts"]] == [
        ("better", "b"),
        ("finished", None),
    ]
    assert result["used"] == len(served.events("outcomes", "replayed")) > 1000
    assert "already has" in refusal(served.command(*arguments))


def test_the_partition_count_is_fixed_by_first_use(deployment):
    deployment.apply("first", partitions=2)
    assert "first used with 2 partitions" in refusal(
        deployment.command("worker", "--partitions=3", f"--port={free_port()}")
    )


def test_a_changelog_that_would_expire_state_is_refused(deployment):
    name = deployment.topic("assigner-changelog")
    deployment.admin.create_topics([NewTopic(name, 4)])[name].result()
    with pytest.raises(UserError, match=r"cleanup\.policy=compact"):
        deployment.apply("any")


def test_where_topics_cannot_be_created_the_topics_and_permissions_are_listed(tmp_path):
    authorizer = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    with LocalBroker(tmp_path, settings=authorizer) as broker:
        deployment = Deployment(broker.address, tmp_path)
        rules = [
            AclBinding("BROKER", "kafka-cluster", "LITERAL", "User:*", "*", "ALL", "ALLOW"),
            AclBinding("BROKER", "kafka-cluster", "LITERAL", "User:*", "*", "CREATE", "DENY"),
            AclBinding("TOPIC", "*", "LITERAL", "User:*", "*", "CREATE", "DENY"),
        ]
        for created in deployment.admin.create_acls(rules).values():
            created.result()
        with pytest.raises(UserError, match="transactional ids") as refused:
            asyncio.run(ensure_topics(deployment.cluster))
        broker.process.kill()
    assert all(deployment.topic(topic.name) in str(refused.value) for topic in TOPICS)


def test_mistakes_say_what_to_do_next(broker, deployment, served, tmp_path):
    assert "stream-app broker" in refusal(command("status", "--broker", f"127.0.0.1:{free_port()}"))
    assert "stream-app apply" in refusal(deployment.command("status"))
    assert "Did you mean 'alerts'" in refusal(deployment.command("tail", "alert"))
    assert "another --port" in refusal(deployment.command("worker", "--port", served.workers[0].port))
    assert "another --port" in refusal(
        command("broker", "--port", served.workers[0].port, "--data", tmp_path)
    )
    assert "another --port" in refusal(command("demo", "--port", served.workers[0].port))
    assert "running on" in refusal(command("broker", "--port", free_port(), "--data", broker.data))
    no_java = refusal(
        command("broker", "--port", free_port(), "--data", tmp_path, env={"PATH": str(tmp_path)})
    )
    assert "Java 17" in no_java
    assert "replay" in no_java


def test_send_names_a_flaw_and_sends_nothing(deployment, tmp_path):
    deployment.apply("basket", reward={"kind": "amount"})
    (file := tmp_path / "orders.csv").write_text("visitor_id,total\n7,59.90\n")
    assert "'total'" in refusal(deployment.command("send", "rewards", file))
    assert deployment.events("rewards") == []


def test_tail_ends_quietly_when_its_reader_has_had_enough(deployment):
    deployment.apply("long")
    deployment.visit("long", ["v-1"])
    line = f"'{sys.executable}' -m stream_app tail visits --exit --broker {deployment.address}"
    line += f" --prefix {deployment.cluster.prefix} | true"
    result = subprocess.run(line, shell=True, capture_output=True, text=True, timeout=PATIENCE)
    assert result.stderr == ""


def test_status_offers_only_roll_outs_that_have_been_shown_and_are_safe():
    arms = [ArmStatus("one page", verdict="better"), ArmStatus("c", verdict="better", closed_by="crash")]
    status = Status(
        experiment="x",
        as_of=0,
        rewards=RewardCounts(),
        control="a",
        arms=[*arms, ArmStatus("d", verdict="not_better")],
        cells=[CellStatus(group, "a", 1) for group in ("g1", "g2", "g3")],
        best={"g1": ["one page"], "g2": ["c"]},
    )
    everyone, by_group, rest = roll_out(status)
    assert everyone.endswith(":\n  stream-app stop x --serve 'one page'")
    assert by_group.endswith(":\n  stream-app stop x --serve 'g1=one page'")
    assert rest.endswith("g2, g3.")


def test_the_demo_reaches_its_verdict_and_ctrl_c_leaves_no_process_behind():
    environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        [sys.executable, "-m", "stream_app", "demo"], stdout=subprocess.PIPE, text=True, env=environment
    ) as demo:
        try:
            shown = ""
            while "Alert finished" not in shown:
                line = demo.stdout.readline()
                assert line, shown
                shown += line
            children = psutil.Process(demo.pid).children(recursive=True)
        finally:
            demo.send_signal(signal.SIGINT)
            demo.communicate(timeout=90)
    assert all(
        text in shown for text in ("regulars", "browsers", "drifters", "over an even split", "express beats")
    )
    assert (demo.returncode, len(children)) == (0, 2)
    assert not any(child.is_running() for child in children)
