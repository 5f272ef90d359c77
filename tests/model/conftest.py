import numpy as np
import pandas as pd
import pytest

from stream_app.offline.fit import fit


@pytest.fixture(scope="session")
def shop():
    """Visitors whose activity rises or falls, over 2 to 14 days. Risers and phone users buy more."""
    rng = np.random.default_rng(0)
    rows = 1200
    rising = rng.random(rows) < 0.5
    device = rng.choice(["phone", "desk", "tablet"], rows, p=[0.6, 0.3, 0.1])
    ramps = [np.linspace(0, 5, length) + rng.normal(0, 0.2, length) for length in rng.integers(2, 15, rows)]
    return pd.DataFrame(
        {
            "activity": [
                (ramp if up else ramp[::-1]).tolist() for ramp, up in zip(ramps, rising, strict=True)
            ],
            "device": device,
            "age": rng.normal(40, 10, rows).round(1),
            "bought": (rng.random(rows) < 0.05 + 0.5 * rising + 0.3 * (device == "phone")).astype(int),
        }
    )


@pytest.fixture(scope="session")
def model(shop):
    return fit(shop, reward="bought", risk=0.001)
