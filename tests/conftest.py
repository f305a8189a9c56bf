import json
import os
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("cases")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the real tables (data/) and score files (formats/)."""
    folder = os.environ.get("SCOREFUSE_DATA")
    if not folder or not Path(folder, "data").is_dir():
        pytest.skip("SCOREFUSE_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def case():
    """Gives the path and the checked answers of a small input on which other tools go wrong."""
    expected = json.loads((CASES / "expected.json").read_text())["cases"]
    return lambda name: (CASES / f"{name}.csv", expected[name])


@pytest.fixture
def cli(capsys):
    """Runs the command in this process. Gives (exit status, standard output, standard error)."""
    from scorefuse.cli import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
