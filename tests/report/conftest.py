import numpy as np
import polars as pl
import pytest

import clearfit


@pytest.fixture(scope="session")
def houses():
    """price = 50,000 + 2,000 per unit of area + 30,000 by the sea, in large and small units."""
    rng = np.random.default_rng(0)
    area, place = rng.normal(100, 20, 1500), rng.choice(["sea", "hill"], 1500)
    return pl.DataFrame(
        {
            "area": area,
            "noise": rng.normal(0, 0.001, 1500),
            "place": place,
            "note": [f"secret-{row}" if row % 2 else None for row in range(1500)],
            "price": 50_000 + 2000 * area + 30_000 * (place == "sea") + rng.normal(0, 1000, 1500),
        }
    )


@pytest.fixture(scope="session")
def house_model(houses):
    return clearfit.fit(houses, "price", model="ridge")
