"""Time and memory of the commands on a large synthetic Parquet file, and their start-up time.

The files take 80 bytes per trial in the temporary folder, which TMPDIR names.
"""

import argparse
import json
import tempfile
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from benchmarks.harness import report, run_process, synthetic

DETECTORS, BATCH = 4, 1_000_000
COPY = "import sys, polars; polars.scan_parquet(sys.argv[1]).sink_parquet(sys.argv[2])"


def table(trials, seed=0):
    scores, labels = synthetic(trials, DETECTORS, seed=seed)
    return pl.DataFrame(scores, [f"s{at}" for at in range(DETECTORS)]).with_columns(
        label=labels.astype("int8")
    )


def write(path, trials):
    def batches(*_):
        return (table(min(BATCH, trials - start), start) for start in range(0, trials, BATCH))

    register_io_source(batches, schema=table(1).schema).sink_parquet(path)


def command(*arguments):
    return run_process("-m", "scorefuse", *arguments)


def start_up(folder, model):
    table(1000).write_csv(small := folder / "small.csv")
    runs = {
        "import sklearn.base": lambda: run_process("-c", "import sklearn.base"),
        "`scorefuse --help`": lambda: command("--help"),
        "`apply` on 1,000 trials": lambda: command("apply", model, small, "-o", folder / "out.csv"),
    }
    seconds = {name: min(run()[0] for _ in range(5)) for name, run in runs.items()}
    peer = seconds.pop("import sklearn.base")
    for name, own in seconds.items():
        report(
            f"{name}, against importing scikit-learn",
            f"{own / peer:.2f}x ({own:.2f} s against {peer:.2f} s)",
            "under 1x",
        )


def measure(folder, model, trials):
    """Return each job's (seconds, peak megabytes) on a table of this size."""
    source, output = folder / "trials.parquet", folder / "out.parquet"
    write(source, trials)
    *evaluated, printed = command("evaluate", source, "--model", model, "--max-rows", 0, "--json")
    assert json.loads(printed)["rows"] == trials
    fit = ("fit", source, "--method", "logistic", "--require", "fpr<=1%", "--max-rows", 0)
    found = {"evaluate": evaluated, "fit": command(*fit, "-o", folder / "fitted.json")[:2]}
    for name, arguments in {
        "apply": ("-m", "scorefuse", "apply", model, source, "-o", output),
        "copy": ("-c", COPY, source, output),
    }.items():
        runs = []
        for _ in range(2):  # the first writer also pays for growing the system's file cache
            runs.append(run_process(*arguments)[:2])
            output.unlink()
        found[name] = min(runs)
    return found


def main(trials):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table(20_000).write_parquet(folder / "train.parquet")
        command("fit", folder / "train.parquet", "--method", "logistic", "-o", model := folder / "model.json")
        start_up(folder, model)
        tenth, full = (measure(folder, model, size) for size in (trials // 10, trials))
    for job in ("evaluate", "apply", "fit"):
        (seconds, peak), growth = full[job], full[job][0] / tenth[job][0]
        speed = f"{seconds:.1f} s, {trials / seconds / 1e6:.1f}M trials/s"
        measured = f"{speed}, peak {peak:,.0f} MB; {growth:.1f}x the time of a tenth"
        report(f"`{job}` on {trials:,} x {DETECTORS}", measured, "" if job == "fit" else "under 2 GB; 11x")
    own, copy = full["apply"][0], full["copy"][0]
    report(
        "`apply` Parquet to Parquet, against a copy by Polars",
        f"{own / copy:.2f}x ({own:.1f} s against {copy:.1f} s)",
        "1.5x",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trials", type=int, nargs="?", default=40_000_000)
    main(parser.parse_args().trials)
