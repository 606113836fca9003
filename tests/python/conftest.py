import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test has its own working, temporary and cache folders."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", None)
    return tmp_path


@pytest.fixture
def script(folder):
    """Runs a script in a new interpreter with other string hashes, and gives what it prints."""

    def run(text):
        (folder / "main.py").write_text("import hetmr\n" + textwrap.dedent(text))
        env = {**os.environ, "PYTHONHASHSEED": "random"}
        done = subprocess.run([sys.executable, "main.py"], capture_output=True, text=True, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
