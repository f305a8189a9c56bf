"""Kaldi's trial lists and score files."""

from scorefuse.trials.formats.format import ID, SCORE, VERDICT, Format

_PAIR = {"enrol": ID, "test": ID}
_KEYS = tuple(_PAIR)

FORMATS = (
    Format("kaldi", "Kaldi trials", {**_PAIR, "label": VERDICT}, keys=_KEYS),
    Format("kaldi", "Kaldi scores", {**_PAIR, "score": SCORE}, keys=_KEYS),
    Format("kaldi", "Kaldi scores with labels", {**_PAIR, "score": SCORE, "label": VERDICT}, keys=_KEYS),
    Format("kaldi", "Kaldi trials with scores", {**_PAIR, "label": VERDICT, "score": SCORE}, keys=_KEYS),
    Format(
        "kaldi",
        "scores by utterance",
        {"utterance": rf"(?=.*[^\d+-]){ID}", "score": SCORE},
        keys=("utterance",),
    ),
)
