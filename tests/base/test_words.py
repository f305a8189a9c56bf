import pytest

from scorefuse.base.words import percent, without_hints


@pytest.mark.parametrize(
    ("rate", "full", "brief"),
    [(0.9999699, "99.99699%", "99.997%"), (0.9134, "91.34%", "91.3%"), (0.00123, "0.123%", "0.123%")],
)
def test_a_rate_keeps_its_distance_from_the_ends(rate, full, brief):
    assert (percent(rate), percent(rate, brief=True)) == (full, brief)


def test_only_hints_are_left_out():
    text = "A failure code (--missing -1 declares it): 'a' (3% at -1)"
    assert without_hints(text) == "A failure code: 'a' (3% at -1)"
