from itertools import product

import numpy as np
import pytest

from scorefuse import InputError
from scorefuse.methods.decision import truth_tables as tt


@pytest.mark.parametrize(
    ("number", "digits"),
    [(1, "0000"), (2, "0001"), (4, "0011"), (6, "0101"), (8, "0111"), (9, "1000"), (16, "1111")],
)
def test_the_papers_numbers(number, digits):
    table = [int(digit) for digit in digits]
    assert tt.f_number(table) == number
    assert tt.from_f_number(number, 2).tolist() == table


def test_numbers_of_wide_rules_are_exact():
    table = np.random.default_rng(0).random(1 << 12) < 0.5
    assert np.array_equal(tt.from_f_number(tt.f_number(table), 12), table)


@pytest.mark.parametrize(("detectors", "count"), [(0, 2), (1, 3), (2, 6), (3, 20), (4, 168), (5, 7581)])
def test_monotone_rules_are_counted_by_the_dedekind_numbers(detectors, count):
    numbers = [tt.f_number(table) for table in tt.monotone_tables(detectors)]
    assert len(numbers) == count
    assert numbers == sorted(set(numbers))


def test_monotone_means_that_no_added_vote_rejects():
    listed = {tuple(table) for table in tt.monotone_tables(3)}
    for table in product([False, True], repeat=8):
        expected = all(
            table[low] <= table[high] for low in range(8) for high in range(8) if low & high == low
        )
        assert tt.is_monotone(table) == expected == (table in listed)


def test_and_and_or_follow_equations_4_to_7():
    fpr, fnr = [0.1, 0.2], [0.3, 0.05]
    assert tt.fused_rates([0, 0, 0, 1], fpr, fnr) == pytest.approx((0.02, 0.35 - 0.015))
    assert tt.fused_rates([0, 1, 1, 1], fpr, fnr) == pytest.approx((0.3 - 0.02, 0.015))


def test_the_first_detector_is_the_highest_bit():
    assert tt.vote_patterns(2).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert tt.fused_rates(tt.from_f_number(4, 2), [0.1, 0.2], [0.3, 0.05]) == pytest.approx((0.1, 0.3))


@pytest.mark.parametrize(
    "call",
    [
        lambda: tt.f_number([0, 1, 1]),
        lambda: tt.f_number([]),
        lambda: tt.is_monotone([0, 2]),
        lambda: tt.from_f_number(17, 2),
        lambda: tt.from_f_number(0, 2),
        lambda: tt.from_f_number(1, 40),
        lambda: tt.monotone_tables(6),
        lambda: tt.fused_rates([0, 1], [0.1, 0.2], [0.1]),
        lambda: tt.fused_rates([0, 1], [np.nan], [0.1]),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()
