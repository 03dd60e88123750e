"""What can be checked of the manual by reading it. test_manual.py runs its commands."""

import argparse
import ast
import json
import re
import runpy
import sys
import tomllib

import pytest
from django.core.management import get_commands, load_command_class

from tests.support.manual import BLOCKS, PAGES
from tests.support.processes import ROOT

MANUAL = "\n".join(page.read_text() for page in PAGES)
APPS = {"xolo", "tenancy", "migrator", "beneficios"}
PARSERS = {"json": json.loads, "python": ast.parse, "toml": tomllib.loads}


def commands():
    """The parser of each, by the words that name it."""
    found = {}
    for name, app in get_commands().items():
        if app in APPS:
            parser = load_command_class(app, name).create_parser("xolo", name)
            nested = [
                a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction)
            ]
            verbs = {f"{name} {verb}": each for verbs in nested for verb, each in verbs.items()}
            found |= verbs or {name: parser}
    assert "tenants adopt" in found
    return found


def test_the_benchmarks_take_the_arguments_that_the_manual_gives_them(monkeypatch):
    class Parsed(Exception):
        pass

    def parse_only(parser):
        raise Parsed(parse(parser))

    parse = argparse.ArgumentParser.parse_args
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_only)
    shell = [block for blocks in BLOCKS.values() for block in blocks if block.language == "sh"]
    lines = [words for block in shell for words in block.benchmarks]
    assert lines
    for words in lines:
        monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(Parsed):
            runpy.run_path(f"{ROOT / words[0].replace('.', '/')}.py", run_name="__main__")


def test_every_block_names_its_language_and_parses():
    for page, blocks in BLOCKS.items():
        for block in blocks:
            assert block.language, f"{page.name}, line {block.line}: say sh, text or another"
            if block.language in PARSERS and not block.skip:
                PARSERS[block.language](block.text)


def test_every_command_is_in_the_manual():
    assert [command for command in commands() if command not in MANUAL] == []


def test_every_option_that_the_prose_gives_a_command_exists():
    for name, parser in commands().items():
        for usage in re.findall(rf"`{name} ([^`]+)`", MANUAL):
            options = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", usage))
            assert options <= parser._option_string_actions.keys(), f"{name} {usage}"


def test_every_variable_is_in_the_manual():
    read = set(re.findall(r'"(XOLO_\w+)"', (ROOT / "xolo" / "settings.py").read_text()))
    assert "XOLO_HOME" in read
    assert [name for name in read if name not in MANUAL] == []


def test_every_link_leads_to_a_file():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
