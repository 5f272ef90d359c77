import pytest

from stream_app import fit
from stream_app.offline.shop import Shop


@pytest.fixture(scope="session")
def shop_model():
    return fit(Shop().history(3000)[1], reward="ordered", clusters=3)
