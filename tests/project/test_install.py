"""The package works as installed, away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_runs_the_demo(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert (tmp_path / "site/scorefuse/py.typed").exists()

    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    demo = [sys.executable, ROOT / "examples/demo.py", "out"]
    printed = subprocess.run(demo, cwd=tmp_path, env=env, check=True, capture_output=True, text=True).stdout
    assert "accept when" in printed
    assert list((tmp_path / "site").rglob("*.nbi")), "the wheel's own code did not run"
    assert {"model.json", "decisions.csv", "report.html"} <= {
        path.name for path in (tmp_path / "out").iterdir()
    }
