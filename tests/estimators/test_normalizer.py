import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import scorefuse as sf
from scorefuse.estimators.normalizer import ScoreNormalizer
from tests.methods.score.fitting import table


@parametrize_with_checks([ScoreNormalizer(), ScoreNormalizer("rank"), ScoreNormalizer("isotonic", True)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_keeps_names_and_works_in_a_pipeline():
    scores, labels = table()
    frame = pd.DataFrame(np.exp(3 * scores), columns=["face", "voice", "finger"])
    words = np.where(labels, "genuine", "impostor")
    normaliser = ScoreNormalizer("isotonic").set_output(transform="pandas")
    assert make_pipeline(normaliser, LogisticRegression()).fit(frame, words).score(frame, words) > 0.85
    assert normaliser.transform(frame).loc[labels, "voice"].mean() > 0


def test_refusals_say_what_is_wrong():
    scores, labels = table()
    with pytest.raises(sf.InputError, match="requires y"):
        ScoreNormalizer("logistic").fit(scores)
    with pytest.raises(sf.InputError, match="no negative trials"):
        ScoreNormalizer("logistic").fit(scores, np.ones(len(scores)))
    with pytest.raises(sf.InputError, match="column 'face' must hold probabilities"):
        ScoreNormalizer("logit").fit(pd.DataFrame({"face": scores[:, 0]}), labels)
