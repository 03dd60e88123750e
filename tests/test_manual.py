"""The manual's commands run. "Tests" in docs/architecture.md says how to mark a block."""

import re

import pytest

from tests.support.manual import BLOCKS, PAGES, commands_in, run_page

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands_in(BLOCKS[page])], ids=lambda page: page.name
)
def test_the_commands_of_a_page_run(page, tmp_path):
    text = page.read_text()
    if not re.search(r"^(xolo|\./manage\.py) migrate\b", text, re.MULTILINE):
        text = f"<!-- run: xolo migrate -v 0 -->\n{text}"
    run_page(text, tmp_path)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("false && true", "exit 1"),
        ("VALUE=$(false)", "exit 1"),
        ("false | cat", "exit 1"),
        ("echo https://elsewhere.invalid/", "under example.com"),
        ("echo pip install", "needs a skip mark"),
    ],
)
def test_a_page_with_a_bad_command_fails(command, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        run_page(f"```sh\n{command}\necho done\n```", tmp_path)
