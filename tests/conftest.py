import pytest
from project import Project


@pytest.fixture(autouse=True)
def surface_guard_errors(monkeypatch):
    """A bug in the guard must fail a test, not pass for a refusal."""
    monkeypatch.setenv("GUARDCORE_DEBUG", "1")


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve())
