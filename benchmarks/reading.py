"""Reads and joins three shuffled Kaldi score files and a key, against pandas. The trials are synthetic."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import report, run_process

SYSTEMS = ("a", "b", "c")
CHECK = "print(len(table), round(float((table['a'] * table['b'] * table['c']).sum())))"

OURS = f"""
import sys, scorefuse as sf
table = sf.read(*sys.argv[1:])
{CHECK}
"""

PANDAS = f"""
import sys, pandas as pd
engine, ids, key, *files = sys.argv[1:]
def read(path, last):
    types = dict(enrol=ids, test=ids, label="category")
    return pd.read_csv(path, sep=" ", header=None, names=["enrol", "test", last], dtype=types, engine=engine)
table = read(key, "label")
for name, path in zip({SYSTEMS}, files):
    table = table.merge(read(path, name), on=["enrol", "test"], how="left")
{CHECK}
"""


def write_files(folder, trials):
    """Each of 2,000 enrolments meets a share of 200,000 test segments."""
    rng = np.random.default_rng(0)
    pairs = pl.Series(rng.choice(2_000 * 200_000, trials, replace=False))
    ids = pl.select(
        enrol="spk" + (pairs // 200_000).cast(pl.String).str.zfill(5) + "-enrol",
        test="sre_segment_" + (pairs % 200_000).cast(pl.String).str.zfill(7),
    )
    last = {"trials": pl.Series(["nontarget", "target"]).gather((rng.random(trials) < 0.05).astype(int))}
    last |= {name: pl.Series(rng.standard_normal(trials)) for name in SYSTEMS}
    for name, column in last.items():
        shuffled = ids.with_columns(column)[rng.permutation(trials)]
        shuffled.write_csv(folder / f"{name}.txt", separator=" ", include_header=False, float_precision=6)
    return [folder / f"{name}.txt" for name in last]


def main(trials=5_000_000):
    with tempfile.TemporaryDirectory() as folder:
        files = write_files(Path(folder), trials)
        seconds, megabytes, answer = run_process("-c", OURS, *files)
        peers = [run_process("-c", PANDAS, "pyarrow", ids, *files) for ids in ("str", "category")]
    assert all(peer[2] == answer for peer in peers), (answer, peers)
    fastest, leanest = min(peer[0] for peer in peers), min(peer[1] for peer in peers)
    job = f"Read and join three {trials:,}-row Kaldi files and a key, against pandas"
    report(job, f"{fastest / seconds:.1f}x faster ({seconds:.1f} s against {fastest:.1f} s)", "3x faster")
    report(
        "Its peak memory",
        f"{megabytes / leanest:.2f} of pandas' ({megabytes:.0f} MB against {leanest:.0f} MB)",
        "0.5",
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
