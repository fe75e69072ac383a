import pytest

import chanest
from tests.chanest.estimation.receiver.scenes import SPACING_HZ


@pytest.fixture(scope="session")
def generic():
    return chanest.generic_model(antennas=4, subcarrier_spacing_hz=SPACING_HZ)
