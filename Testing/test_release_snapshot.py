import runpy
import shutil

import numpy as np
import pytest

from Testing.helpers import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
SCRIPT = runpy.run_path(ROOT / ".ci" / "release.py")
run_git, write_snapshot = SCRIPT["run_git"], SCRIPT["write_snapshot"]
MODEL = "Resources/Models/model"


@pytest.fixture
def repository(tmp_path):
    """Three commits, each with another incompressible model of 0.2 MB."""
    directory = tmp_path / "source"
    (directory / MODEL).parent.mkdir(parents=True)
    run_git(directory, "init", "--quiet")
    for seed in range(3):
        (directory / MODEL).write_bytes(np.random.default_rng(seed).bytes(200_000))
        run_git(directory, "add", ".")
        run_git(directory, "-c", "user.name=A", "-c", "user.email=a@a", "commit", "-m", "Train")
        run_git(directory, "tag", f"v{seed}")
    return directory


def test_a_snapshot_has_the_files_of_head_and_none_of_its_history(repository, tmp_path):
    (repository / "untracked").touch()
    write_snapshot(repository, snapshot := tmp_path / "dist" / "snapshot")
    assert sorted(path.name for path in snapshot.iterdir()) == [".git", "Resources"]
    assert (snapshot / MODEL).read_bytes() == (repository / MODEL).read_bytes()
    assert run_git(snapshot, "rev-list", "--all") == run_git(snapshot, "rev-parse", "main")
    assert SCRIPT["measure_megabytes"](snapshot / ".git") < 0.3


@pytest.mark.parametrize(
    ("limit_name", "limit_mb", "message"),
    [
        ("MAX_WEIGHTS_MB", 0.1, "model and templates"),
        ("MAX_SNAPSHOT_MB", 0.3, "snapshot"),
        ("MAX_REPOSITORY_MB", 0.7, "repository"),
    ],
)
def test_an_exceeded_limit_writes_nothing(
    repository, tmp_path, monkeypatch, limit_name, limit_mb, message
):
    monkeypatch.setitem(write_snapshot.__globals__, limit_name, limit_mb)
    with pytest.raises(SystemExit, match=f"^{message}.* exceeds"):
        write_snapshot(repository, tmp_path / "snapshot")
    assert not (tmp_path / "snapshot").exists()


def test_uncommitted_changes_are_refused(repository, tmp_path):
    (repository / MODEL).write_bytes(b"retrained")
    with pytest.raises(SystemExit, match="commit these changes"):
        write_snapshot(repository, tmp_path / "snapshot")
