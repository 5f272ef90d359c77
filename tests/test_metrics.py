from stream_app import Engine, Experiment
from stream_app.status import HealthAlert
from stream_app.web.metrics import Metrics, Owned


def test_a_health_alert_is_1_while_it_lasts():
    status, metrics = Engine(Experiment(name="silent", arms=("a", "b"))).status(), Metrics()
    metrics.owned = lambda: Owned(statuses=[status])

    def gauge(kind):
        [family] = (each for each in metrics.snapshot().collect() if each.name == "stream_app_health_alert")
        [value] = (
            each.value for each in family.samples if each.labels == {"experiment": "silent", "kind": kind}
        )
        return value

    assert gauge("no_rewards") == 0
    status.health = [HealthAlert("no_rewards", since=0, message="No reward has joined.", alert_id="1")]
    assert (gauge("no_rewards"), gauge("data_lost")) == (1, 0)
