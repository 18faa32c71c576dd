"""The statistics of live tests, against published values and plain enumeration."""

import itertools

import pytest

from squadron_gen.testing.rates import paired_p_value, pass_rate
from squadron_gen.testing.tries import Comparison, TriedCase, Try, rate_of_test

PASS, FAIL, LOST = Try(()), Try(["wrong"]), Try(["no key"], is_conclusive=False)


# The score intervals of Newcombe's "Two-sided confidence intervals for the single proportion".
@pytest.mark.parametrize(
    ("passes", "count", "low", "high"),
    [(81, 263, 0.2553, 0.3662), (15, 148, 0.0624, 0.1605), (0, 20, 0, 0.1611)],
)
def test_wilsons_interval(passes, count, low, high):
    found = pass_rate([1] * passes + [0] * (count - passes))
    assert found == pytest.approx((passes / count, low, high), abs=5e-5)


@pytest.mark.parametrize(
    "differences", [[], [0, 0], [1] * 6, [1] * 8 + [-1], [3, -1, 2, 0, 2, -3, 1, 1]]
)
def test_the_p_value_is_that_of_every_choice_of_signs(differences):
    signed = itertools.product(*((each, -each) for each in differences))
    is_as_far = [abs(sum(each)) >= abs(sum(differences)) for each in signed]
    assert paired_p_value(differences) == pytest.approx(sum(is_as_far) / len(is_as_far))


def compare(*pairs):
    return Comparison([TriedCase("", "case", now, before) for now, before in pairs])


def test_repeats_add_no_evidence():
    once, often = (compare(*[([PASS] * n, [FAIL] * n)] * 5) for n in (1, 50))
    assert (once.verdict, often.verdict) == ("cannot tell",) * 2
    assert (once.p_value, once.rate_now) == (often.p_value, often.rate_now)


def test_pairing_finds_what_overlapping_intervals_hide():
    same = [([PASS], [PASS]), ([FAIL], [FAIL])] * 20
    found = compare(*same, *[([PASS], [FAIL])] * 6)
    assert found.rate_now.low < found.rate_before.high and found.verdict == "better"


def test_many_slight_gains_do_not_outweigh_as_much_in_losses():
    slight = [([PASS] * 10, [PASS] * 9 + [FAIL])] * 12
    assert compare(*slight, ([FAIL] * 10, [PASS] * 10)).verdict == "cannot tell"


def test_an_inconclusive_try_counts_for_neither_version():
    found = compare(([PASS, PASS], [LOST, PASS]), *[([PASS], [LOST])] * 9)
    assert (len(found.having("same")), len(found.left_out)) == (1, 9)
    assert found.verdict == "cannot tell" and found.rate_before.rate == 1


def test_a_test_with_no_cases_is_measured_over_its_tries():
    tried = TriedCase("test", "", [PASS] * 4 + [FAIL])
    assert rate_of_test([tried]).interval == "95% interval 38 to 96%"
