import pytest

from support.audits import key_pair


@pytest.fixture
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in ("UNSPOOL_SIGNING_KEY", "UNSPOOL_PRIVATE_KEY"):
        monkeypatch.delenv(name, raising=False)
    return key_pair(tmp_path, "audit")
