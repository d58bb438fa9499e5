import pytest

from tests.support.commands import fitted
from tests.support.tables import as_csv, customers, save


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return save(tmp_path_factory.mktemp("cli"), as_csv(customers()))


@pytest.fixture(scope="session")
def model(data):
    return fitted(data, "--target", "label")
