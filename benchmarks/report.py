"""What `--report` adds to `scorefuse evaluate`, on a synthetic table. Give a number of trials to scale it."""

import sys
import tempfile
from pathlib import Path

import polars as pl

import scorefuse as sf
from benchmarks.harness import report, run_process, synthetic, timed

DETECTORS = 5


def evaluate(*arguments):
    return timed(lambda: run_process("-m", "scorefuse", "evaluate", *arguments), repeats=2, budget=10)[0]


def main(trials=10_000_000):
    scores, labels = synthetic(trials, DETECTORS)
    frame = pl.DataFrame(scores, [f"detector_{at}" for at in range(DETECTORS)])
    with tempfile.TemporaryDirectory() as folder:
        table, model, page = (Path(folder, name) for name in ("scores.parquet", "model.json", "report.html"))
        frame.with_columns(label=labels).write_parquet(table)
        sf.FusionClassifier(method="logistic").fit(frame[:20_000], labels[:20_000]).model_.save(model)
        del scores, frame
        for what, options in (("detectors", ()), ("detectors and a model", ("--model", model))):
            plain = evaluate(table, *options)
            added = evaluate(table, *options, "--report", page) - plain
            megabytes = page.stat().st_size / 1e6
            report(
                f"A report on {trials:,} synthetic trials, {DETECTORS} {what}",
                f"{megabytes:.2f} MB; adds {added:.1f} s to {plain:.1f} s ({added / plain:.2f}x)",
                "under 3 MB; under 1x",
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
