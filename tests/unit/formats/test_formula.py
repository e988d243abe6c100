"""The evaluator of ``job_sort_formula``."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.formats.formula import evaluate, names


@given(st.integers(), st.integers(), st.integers(1, 99))
def test_whole_numbers_stay_whole(a, b, c):
    value = evaluate(f"{a} * ncpus - mem // {c}", {"ncpus": b, "mem": a})
    assert (value, type(value)) == (a * b - a // c, int)


def test_the_functions_of_math_are_known_and_values_come_first():
    text = " ceil(fabs(-ncpus * sqrt(walltime))) + (e if ncpus > 1 else 0)"
    assert evaluate(text, {"ncpus": 2, "walltime": 10, "e": 100}) == 107
    assert set(names(text)) == {"ceil", "fabs", "ncpus", "sqrt", "walltime", "e"}


@pytest.mark.parametrize(
    "text", ["", "1 +", "'a' * 2", "pi.real", "[1][0]", "nosuch", "len(1)", "ceil", "pi(2)", "None"]
)
def test_what_is_no_formula_is_refused(text):
    with pytest.raises(ValueError, match=r"is not a formula|real number"):
        evaluate(text, {})
