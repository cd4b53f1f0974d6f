"""A wheel and an install from git both label a frame far from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from CoronaryMGMLib.reading import read_labels
from Testing.helpers import ROOT, compute_labelled_fraction


def run_command(*command, **options):
    return subprocess.run(
        [str(part) for part in command], check=True, capture_output=True, text=True, **options
    ).stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_labels_a_frame(route, picture, tmp_path, left):
    if route == "wheel":
        run_command(
            sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT
        )
        (source,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists() and shutil.which("git"):
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = tmp_path / "site"
    run_command(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        source,
    )
    process_options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    resource_path = run_command(
        sys.executable,
        "-c",
        "from CoronaryMGMLib.resources import RESOURCES; print(RESOURCES)",
        **process_options,
    )
    assert resource_path.startswith(str(site))
    run_command(
        sys.executable,
        site / "bin" / "coronary-mgm",
        "label",
        picture,
        "--out",
        "out",
        **process_options,
    )
    assert (
        compute_labelled_fraction(
            read_labels(tmp_path / "out/case.seg.nrrd", (512, 512)), left.labels, "LAD"
        )
        > 0.6
    )
