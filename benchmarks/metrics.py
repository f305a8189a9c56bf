"""The speed and memory of the summary figures and their bootstrap, on synthetic scores."""

import sys

import numpy as np

from benchmarks.harness import report, run_process, timed


def synthetic_scores(trials, share=0.5):
    rng = np.random.default_rng(0)
    labels = rng.random(trials) < share
    scores = rng.standard_normal(trials)
    scores[labels] += 3
    return labels, scores


def ours(labels, scores):
    from scorefuse.metrics import evaluate

    evaluation = evaluate(labels, scores, prior=0.01)
    return evaluation.eer, evaluation.min_dcf, evaluation.min_cllr


def llreval(labels, scores):
    from llreval.cllr import min_cllr
    from llreval.pav_rocch import PAV, ROCCH

    pav = PAV(scores, labels.view(np.int8))
    hull = ROCCH(pav)
    return hull.EER(), hull.Bayes_error_rate(np.log(1 / 99)) / 0.01, min_cllr(pav)


def measure(name, trials, share):
    """Time one tool. It has a process to itself, so that its peak memory can be read."""
    tool = {"ours": ours, "llreval": llreval}[name]
    tool(*synthetic_scores(1000))
    labels, scores = synthetic_scores(int(trials), float(share))
    seconds, figures = timed(lambda: tool(labels, scores))
    print(seconds, *figures)


def summary_figures(trials=10_000_000):
    for share in (0.5, 0.01):
        runs = [run_process("-m", "benchmarks.metrics", name, trials, share) for name in ("ours", "llreval")]
        (seconds, *figures), (peer_seconds, *peer_figures) = (map(float, run[2].split()) for run in runs)
        assert np.allclose(figures, peer_figures, atol=1e-6), (figures, peer_figures)
        what = f"EER + minDCF + minCllr on {trials:,} scores, {share:.0%} positive, against llreval"
        speed = f"{peer_seconds / seconds:.1f}x faster ({seconds:.2f} s, {peer_seconds:.2f} s)"
        memory = f"{runs[0][1] / runs[1][1]:.2f} of the memory ({runs[0][1]:.0f} MB, {runs[1][1]:.0f} MB)"
        report(what, f"{speed}, {memory}", "4x faster, half the memory")


def bootstrap_eers(trials=100_000):
    from score_analysis import BootstrapConfig, Scores

    from scorefuse.metrics import bootstrap, evaluate

    labels, scores = synthetic_scores(trials)
    seconds, interval = timed(lambda: bootstrap(evaluate(labels, scores), ["eer"], replicates=1000)["eer"])
    config = BootstrapConfig(nb_samples=1000, bootstrap_method="quantile")
    peer_seconds, peer = timed(
        lambda: Scores(scores[labels], scores[~labels]).bootstrap_ci(
            lambda each: each.eer()[1], config=config
        )
    )
    ends = f"intervals {interval.low:.2%} to {interval.high:.2%}, and {peer[0]:.2%} to {peer[1]:.2%}"
    measured = f"{peer_seconds / seconds:.0f}x faster ({seconds:.2f} s, {peer_seconds:.1f} s); {ends}"
    report(f"1,000 bootstrap EERs on {trials:,} scores, against score-analysis", measured, "30x faster")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    else:
        summary_figures()
        bootstrap_eers()
