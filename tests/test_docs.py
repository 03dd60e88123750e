import argparse
import re

from django.core.management import get_commands, load_command_class

from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
MANUAL = "\n".join(page.read_text() for page in PAGES)
APPS = {"xolo", "tenancy", "migrator", "beneficios"}


def test_every_command_is_in_the_manual():
    commands = []
    for name, app in get_commands().items():
        if app in APPS:
            actions = load_command_class(app, name).create_parser("xolo", name)._actions
            nested = [each for each in actions if isinstance(each, argparse._SubParsersAction)]
            commands += [f"{name} {verb}" for each in nested for verb in each.choices] or [name]
    assert "tenants adopt" in commands
    assert [command for command in commands if command not in MANUAL] == []


def test_every_variable_is_in_the_manual():
    read = set(re.findall(r'"(XOLO_\w+)"', (ROOT / "xolo" / "settings.py").read_text()))
    assert "XOLO_HOME" in read
    assert [name for name in read if name not in MANUAL] == []


def test_every_link_leads_to_a_file():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
