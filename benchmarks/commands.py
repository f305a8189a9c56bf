"""The wall time and peak memory of each command, first run and warm, on synthetic tables."""

import tempfile
from pathlib import Path

import polars as pl

from benchmarks.harness import report, run_process, synthetic

# What a user would write instead of `fit`: a tuned threshold, and cross-validated figures for it.
SCRIPT = """
import sys, pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier as Boosting
from sklearn.linear_model import LogisticRegression as Logistic
from sklearn.model_selection import TunedThresholdClassifierCV, cross_val_score
X = pd.read_parquet(sys.argv[1]); y = X.pop("label")
model = TunedThresholdClassifierCV(Logistic() if sys.argv[2] == "logistic" else Boosting())
cross_val_score(model.fit(X, y), X, y, scoring="balanced_accuracy")
"""
COMMANDS = (
    "fit {table} -o {folder}/auto.json",
    "fit {table} --method logistic -o {folder}/model.json",
    "fit {table} --method rule -o {folder}/model.json",
    "fit {table} --require tpr>=0.98 -o {folder}/model.json",
    "evaluate {table} --model {folder}/auto.json",
    "apply {folder}/auto.json {table} -o {folder}/out.parquet",
    "certify {folder}/model.json {table} --require tpr>=0.9",
    "frontier {table}",
    "compare {table}",
    "export {folder}/auto.json --to onnx -o {folder}/out.onnx",
)


def write_table(folder, trials):
    scores, labels = synthetic(trials, 5, seed=4)
    path = folder / f"{trials}.parquet"
    pl.DataFrame(scores, list("abcde"), orient="row").with_columns(label=labels).write_parquet(path)
    return path


def run(command, table, env=None):
    return run_process("-m", "scorefuse", *command.format(table=table, folder=table.parent).split(), env=env)


def main(folder):
    small, large = (write_table(folder, trials) for trials in (2000, 1_000_000))
    for at, command in enumerate(COMMANDS):
        title = " ".join(word for word in command.split() if "{" not in word and word != "-o")
        empty_cache = {"NUMBA_CACHE_DIR": str(folder / f"cache{at}")}
        first, warm = (run(command, small, empty_cache)[0] for _ in range(2))
        seconds, megabytes, _ = min(run(command, large, empty_cache) for _ in range(1 + (at < 6)))
        measured = f"2,000: first {first:.1f} s, then {warm:.2f} s; 1M: {seconds:.1f} s, {megabytes:.0f} MB"
        if at < 2:
            peer = [run_process("-c", SCRIPT, table, title.split()[-1])[0] for table in (small, large)]
            measured += f"; {peer[0] / warm:.1f}x and {peer[1] / seconds:.1f}x a scikit-learn script"
        report(f"`{title}`", measured)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
