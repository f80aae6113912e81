import subprocess
import sys
from dataclasses import replace

import pytest

from support.audits import key_pair
from unspool.store.folder import Store
from unspool.store.notes import add_note
from unspool.store.settings import Settings
from unspool.store.signatures import KEY_VARIABLE, Signer, signatures_of


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)


def test_a_signature_covers_every_field(tmp_path):
    pair, store = key_pair(tmp_path, "recorder"), Store(tmp_path / "store")
    add_note(store, "run", "signature", {"run": 1}, clear=True)
    assert Signer.of(Settings(signing={"key_file": "recorder.pem"}), tmp_path).sign(store, "run", "ab" * 32)
    (signature,) = signatures_of(store, "run")
    assert (signature.digest, signature.is_by(pair.key.public_key())) == ("ab" * 32, True)
    assert not signature.is_by(key_pair(tmp_path, "other").key.public_key())
    for name, value in signature.to_json().items():
        assert not replace(signature, **{name: f"é{value}"}).is_by(pair.key.public_key())


def test_a_signer_warns_once_and_never_raises(tmp_path, capsys):
    assert Signer.of(Settings(signing={"key_file": "absent.pem"}), tmp_path) is None
    assert "runs will not be signed: cannot read" in capsys.readouterr().err
    (tmp_path / "notes").touch()
    signer = Signer(key_pair(tmp_path, "recorder").key)
    assert [signer.sign(Store(tmp_path), run_id, "00") for run_id in "ab"] == [False, False]
    assert capsys.readouterr().err.count("is not signed") == 1


def test_with_no_key_cryptography_is_not_loaded():
    program = (
        "import sys; from unspool.store.signatures import Settings, Signer; "
        "print(Signer.of(Settings()), 'cryptography' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"None False\n"
