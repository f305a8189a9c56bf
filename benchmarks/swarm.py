"""Our particle swarm against pyswarms, with the same particles and steps."""

from functools import partial

import numpy as np

from benchmarks.harness import geometric_mean, real_table, report, synthetic, timed
from benchmarks.search_peers import PARTICLES, STEPS, pyswarms_run
from scorefuse.methods import Rule, Swarm, Task
from scorefuse.trials.arrays import as_trials

SEEDS = range(3)
REAL = (("sasv2022", 2), ("bssr1", 4), ("clinvar", 3), ("clinvar", 5), ("clinvar", 7), ("clinvar", 10))


def tables():
    for detectors in (2, 3, 5, 7):
        yield f"synthetic, {detectors} detectors", *synthetic(5600, detectors)
    for name, detectors in REAL:
        if found := real_table(name):
            frame, roles = found
            trials = as_trials(frame.select(roles["scores"][:detectors]), frame["label"])
            yield (
                f"{name}, {detectors} detectors",
                trials.oriented(roles.get("lower", ())).scores,
                trials.labels,
            )


def our_run(scores, labels, seed, steps=STEPS):
    """A whole fit, sorting included, of an unrestricted rule and with no early stop."""
    method = Rule(search="swarm", monotone=False, swarm=Swarm(PARTICLES, steps, patience=None))
    return method.fit(as_trials(scores, labels), Task(seed=seed)).details["history"][-1]


def mean_time_and_cost(run, scores, labels):
    run(scores, labels, seed=0, steps=1)  # imports and compiling
    return np.mean([timed(partial(run, scores, labels, seed=seed), repeats=1) for seed in SEEDS], axis=0)


def main():
    speedups, cost_ratios = [], []
    for name, scores, labels in tables():
        (our_time, ours), (peer_time, peer) = (
            mean_time_and_cost(run, scores, labels) for run in (our_run, pyswarms_run)
        )
        speedups.append(peer_time / our_time)
        cost_ratios.append(ours / peer)
        report(
            f"Swarm against pyswarms: {name}",
            f"{speedups[-1]:.1f}x faster; cost {ours:.4f} against {peer:.4f}",
        )
    measured = f"{geometric_mean(speedups):.1f}x faster at {geometric_mean(cost_ratios):.2f} of its cost"
    report("Swarm against pyswarms, geometric mean", measured, "5x, cost no higher")


if __name__ == "__main__":
    main()
