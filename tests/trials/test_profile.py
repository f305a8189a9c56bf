import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import scorefuse as sf
from scorefuse.trials.arrays import as_trials
from scorefuse.trials.guard import count_batch, gross_drift
from scorefuse.trials.profile import Profile, bins


def drawn(rows, seed, prevalence=0.3):
    """Synthetic detectors of the usual shapes."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < prevalence
    z = rng.normal(size=(6, rows)) + 2 * y
    columns = {
        "normal": z[0],
        "probability": 1 / (1 + np.exp(4 - 3 * z[1])),
        "skewed": np.exp(1.5 * z[2]),
        "vote": (z[3] > 1) * 1.0,
        "rating": np.rint(z[4]).clip(0, 4),
        "gappy": np.where(rng.random(rows) < 0.2, np.nan, z[5]),
    }
    return as_trials(columns, y)


PROFILE = Profile.of(drawn(1000, 0))


def counted(batch, profile=PROFILE):
    return count_batch(profile, dict(zip(batch.detectors, batch.scores.T, strict=True)))


def found(batch, profile=PROFILE, **options):
    return [(each.detector, each.kind) for each in gross_drift(profile, counted(batch, profile), **options)]


def changed(trials, name, change):
    scores = trials.scores.copy()
    scores[:, trials.position(name)] = change(scores[:, trials.position(name)])
    return replace(trials, scores=scores)


@pytest.mark.parametrize("fitted_on", [30, 1000])
def test_sound_batches_pass_at_any_size_and_prevalence(fitted_on):
    alarms = []
    for seed in range(10):
        profile = Profile.of(drawn(fitted_on, seed))
        for rows in (1, 5, 25, 250, 3000):
            alarms += [bool(found(drawn(rows, 99 + seed, share), profile)) for share in (0, 0.3, 1)]
    assert sum(alarms) == 0


@pytest.mark.parametrize(
    ("name", "change", "kind"),
    [
        *((name, lambda x: x * 100, "rescaled") for name in ("normal", "probability", "skewed", "vote")),
        *((name, lambda x: x / 100, "rescaled") for name in ("normal", "probability", "rating")),
        *((name, lambda x: x * np.nan, "dead") for name in ("normal", "vote", "gappy")),
        *((name, np.zeros_like, "stuck") for name in ("normal", "probability", "vote", "rating")),
        ("normal", lambda x: np.where(np.arange(len(x)) > 100, np.nan, x), "dead"),
        ("probability", lambda x: np.where(np.arange(len(x)) == 7, -1, x), "failure code"),
        ("normal", lambda x: x / 3 - 4, "shifted"),
    ],
)
def test_a_broken_detector_is_named_alone(name, change, kind):
    assert found(changed(drawn(500, 1, 0.5), name, change)) == [(name, kind)]


def test_a_few_rows_show_a_new_scale_and_one_outlier_does_not():
    assert found(changed(drawn(5, 1, 1), "probability", lambda x: 100 * x)) == [("probability", "rescaled")]
    assert found(changed(drawn(5, 1), "normal", lambda x: np.r_[1e6, np.inf, np.inf, x[3:]])) == []


def test_a_later_stage_of_a_cascade_may_be_missing():
    assert found(changed(drawn(500, 1), "normal", lambda x: x * np.nan), optional=["normal"]) == []


def test_a_batch_of_one_rare_kind_of_negative_passes():
    rng = np.random.default_rng(0)
    kinds = rng.choice(["target", "nontarget", "spoof"], 2000, p=[0.45, 0.5, 0.05])
    trials = as_trials(rng.normal(size=2000) + 8 * (kinds == "target") - 8 * (kinds == "spoof"), kinds)
    assert found(replace(trials, scores=rng.normal(-8, size=(2000, 1))), Profile.of(trials)) == []


def test_counts_of_parts_add_up():
    batch = drawn(900, 2)
    whole, first, rest = (counted(batch.take(rows)) for rows in (slice(None), slice(5), slice(5, None)))
    for name, counts in whole.items():
        both = first[name] + rest[name]
        assert (both.counts.tolist(), str(both)) == (counts.counts.tolist(), str(counts))


def test_histograms_and_correlations_match_a_direct_count():
    trials = drawn(1000, 0)
    trials = replace(trials, scores=trials.scores[:, [0, 0, 2]] + [0, 1, 0] * trials.scores[:, [2]]).select(
        [0, 1, 2]
    )
    profile = Profile.of(trials)
    for row, members in enumerate((trials.labels, ~trials.labels)):
        binned = [
            np.digitize(x[members], h.edges) for x, h in zip(trials.scores.T, profile.histograms, strict=True)
        ]
        for found, histogram in zip(binned, profile.histograms, strict=True):
            assert (
                list(histogram.counts[row]) == np.bincount(found, minlength=len(histogram.edges) + 2).tolist()
            )
        assert profile.correlations[row] == pytest.approx(
            np.corrcoef(binned)[np.triu_indices(3, 1)], abs=0.006
        )
    assert profile.shares[0] == pytest.approx(trials.labels.mean())


def test_weights_count():
    trials = as_trials([0.0, 1, 2, 0, 5], [0, 0, 0, 1, 1], sample_weight=[900, 100, 0, 1, 1])
    (histogram,) = Profile.of(trials).histograms
    assert [count for count in histogram.counts[1] if count] == [900, 100]


def test_real_test_parts_pass(shared):
    for name, facts in json.loads((shared / "data" / "manifest.json").read_text()).items():
        parts = (pl.read_parquet(shared / "data" / name / f"{part}.parquet") for part in ("train", "test"))
        train, test = (as_trials(part[facts["scores"]], part["label"].to_numpy()) for part in parts)
        profile = Profile.of(train)
        for rows in (slice(None), slice(5), slice(50), slice(500), test.labels, ~test.labels):
            assert name == "fastdetect" or found(test.take(rows), profile) == [], name


def test_a_detector_that_skipped_whole_subjects_may_skip_more_but_not_all():
    rng, subject = np.random.default_rng(0), np.arange(2000) // 200
    labels = rng.random(2000) < 0.5
    scores = rng.normal(2.0 * labels[:, None], size=(2000, 2))

    def skipping(subjects):
        return np.where((subject < subjects)[:, None] & [False, True], np.nan, scores)

    model = sf.FusionClassifier("mean").fit(skipping(3), labels, groups=subject).model_
    assert [[each.kind for each in model.drift(skipping(n))] for n in (7, 10)] == [[], ["dead"]]


def test_bins_of_many_detectors_at_once_are_those_of_each():
    scores = np.random.default_rng(0).normal(size=(2, 200_000)).round(1)
    scores[:, :3] = np.nan, np.inf, -np.inf
    edges = np.array([[-2, -1, 0, 0.5, 1, 2], [-1, 0, 0.1, 3, np.nan, np.nan]])
    for found, column, own in zip(bins(scores, edges), scores, (edges[0], edges[1, :4]), strict=True):
        assert found.tolist() == [len(own) + 1, len(own) - 1, 1, *own.searchsorted(column[3:], "right")]
        assert np.array_equal(found, bins(column, own))
