import pytest

from support.drop_ins import unpacked


@pytest.fixture(scope="session")
def drop_ins(tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("drop_ins"))
