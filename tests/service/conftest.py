import pytest

from tests.api import plane_waves


@pytest.fixture(scope="module")
def site(module_api):
    """A service that has the dataset and the model "site", of 8 antennas."""
    module_api.upload("site", plane_waves(1000))
    module_api.run(kind="fit", dataset="site", name="site", components=4)
    return module_api
