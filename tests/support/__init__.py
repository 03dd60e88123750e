import pytest

pytest.register_assert_rewrite("tests.support.processes", "tests.support.scene")
