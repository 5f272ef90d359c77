import pytest

from stream_app.streaming.local.broker import LocalBroker
from tests.kafka import Deployment


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with LocalBroker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def deployment(broker, tmp_path):
    """A prefix of the test's own, with no topics and no worker yet."""
    with Deployment(broker.address, tmp_path) as fresh:
        yield fresh


@pytest.fixture(scope="session")
def served(broker, tmp_path_factory):
    """A prefix with a running worker, shared by tests that each use their own experiment."""
    with Deployment(broker.address, tmp_path_factory.mktemp("served")) as shared:
        shared.worker().wait_until_ready()
        yield shared
