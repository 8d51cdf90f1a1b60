import pytest
from project import Project


@pytest.fixture(autouse=True)
def surface_guard_errors(monkeypatch):
    """A bug in the guard must fail a test, not pass for a refusal."""
    monkeypatch.setenv("GUARDCORE_DEBUG", "1")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve())
