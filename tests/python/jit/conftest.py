import pytest

from .workshop import Workshop


@pytest.fixture
def shop(tmp_path, monkeypatch):
    workshop = Workshop(tmp_path)
    for name, value in workshop.variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(workshop.root)
    yield workshop
    workshop.close()
