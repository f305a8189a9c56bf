import os
import shutil

import pytest

from scorefuse.exporters.checking import check


@pytest.fixture(params=["onnx", "c", "duckdb", "sqlite", "postgres"])
def agreement(request, monkeypatch):
    """Runs a model's export on trials in one real runtime, and compares it with the model."""
    runtime, server = request.param, os.environ.get("SCOREFUSE_POSTGRES")
    if runtime == "postgres" and not server:
        pytest.skip("SCOREFUSE_POSTGRES does not name a server; see .ci/postgres")
    if runtime == "c" and not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    monkeypatch.setenv("CC", "gcc -Wall -Wextra -pedantic -Werror")
    if runtime in ("onnx", "c"):
        return lambda model, X: check(model, runtime, X)
    return lambda model, X: check(model, "sql", X, dialect=runtime, server=server)
