"""The small databases in tests/tenancy/cases: each has a set-up, a check and its output."""

import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "tenancy" / "cases"


def cases(engine):
    return [pytest.param(file, id=file.stem) for file in sorted((FOLDER / engine).glob("*.sql"))]


def read_case(file, unique):
    """Accounts belong to a whole server, so each run gives them names of its own."""
    text = file.read_text().replace("hz_", f"{unique}_")
    _, *parts = re.split(r"^-- (setup|during|check|expect)\n", text, flags=re.MULTILINE)
    case = {"during": ""} | dict(zip(parts[::2], parts[1::2], strict=True))
    case["expect"] = [line[3:] for line in case["expect"].splitlines() if line]
    return case
