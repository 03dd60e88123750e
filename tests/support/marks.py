import pytest


def slow_for(some, values):
    """The parameters, with those that a neighbour nearly repeats left to `scripts/test --all`."""
    return [pytest.param(each, marks=[pytest.mark.slow] * (each in some)) for each in values]
