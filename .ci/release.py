"""Writes HEAD as a repository of one commit, for Slicer's extension catalogue, and checks sizes.

The catalogue limits the size of a full clone, history included, so it is given no history.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

MAX_WEIGHTS_MB = 40  # the model and the templates
MAX_SNAPSHOT_MB = 100  # the catalogue's limit
MAX_REPOSITORY_MB = 200


def run_git(directory: Path, *arguments: str | Path) -> str:
    command = ["git", "-C", directory, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def measure_megabytes(*directories: Path) -> float:
    paths = [path for directory in directories for path in directory.rglob("*")]
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


def check_size(name: str, size_mb: float, limit_mb: float) -> None:
    if size_mb > limit_mb:
        sys.exit(f"{name}: {size_mb:.1f} MB exceeds the limit of {limit_mb} MB")
    print(f"{name}: {size_mb:.1f} of {limit_mb} MB")


def write_snapshot(repository: Path, output_directory: Path) -> None:
    """Create `output_directory`, unless a size limit is exceeded."""
    if output_directory.exists():
        sys.exit(f"{output_directory} already exists")
    if changes := run_git(repository, "status", "--porcelain", "--untracked-files=no"):
        sys.exit(f"commit these changes first:\n{changes}")
    with tempfile.TemporaryDirectory() as scratch:
        clone, snapshot = Path(scratch, "clone"), Path(scratch, "snapshot")
        run_git(repository, "clone", "--quiet", "--no-local", "--single-branch", ".", clone)
        weights = [clone / "Resources" / name for name in ("Models", "Templates")]
        check_size("model and templates", measure_megabytes(*weights), MAX_WEIGHTS_MB)
        check_size("repository with history", measure_megabytes(clone), MAX_REPOSITORY_MB)

        name, email, commit = run_git(clone, "log", "-1", "--format=%an%n%ae%n%H").splitlines()
        identity = "-c", f"user.name={name}", "-c", f"user.email={email}"
        root = run_git(clone, *identity, "commit-tree", "HEAD^{tree}", "-m", f"Release {commit}")
        run_git(clone, "checkout", "--quiet", "-B", "main", root)
        run_git(clone, "clone", "--quiet", "--no-local", "--single-branch", ".", snapshot)
        run_git(snapshot, "remote", "remove", "origin")
        check_size("snapshot", measure_megabytes(snapshot), MAX_SNAPSHOT_MB)
        shutil.copytree(snapshot, output_directory)
    print(f"Wrote {output_directory}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    write_snapshot(Path.cwd(), parser.parse_args().output_directory)
