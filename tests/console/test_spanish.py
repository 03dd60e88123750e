import re
import sys

import pytest
from bs4 import BeautifulSoup
from django.test import Client
from django.utils import translation
from hypothesis import given, settings
from hypothesis import strategies as st

from tenancy import wording
from tenancy.models import LogEntry
from tests.beneficios.conftest import resolver  # noqa: F401
from tests.console.pages import eventful_fleet, every_page
from tests.support.processes import ROOT

# None of these is a word in Spanish, or a name in the fleet of these tests.
ENGLISH = re.compile(r"(?<![\w/-])(the|and|of|is|to|for|with|not|on|in|by|it|its|was)(?![\w/-])")
# Names in that fleet, and words that Spanish shares.
ALIKE = {
    "Xolo", "Xolo viewer", "Xolo operator", "Xolo benefits editor",
    "English", "Centro", "Norte", "Socios", "Jubilados", "Only at acme", "Only at globex",
    "No", "Host", "Resolver", "Error", "Tenant", "Tenants", "Slug", "Plan",
}  # fmt: skip


def texts(page):
    html = BeautifulSoup(page.text, "html.parser")
    # The last two hold the names of permissions, which Django stores in English.
    untranslated = "script, style, code, pre, .xolo-code, [class*=material], option, .readonly"
    for code in html.select(untranslated):
        code.decompose()
    named = ("placeholder", "aria-label", "title")
    return {*html.stripped_strings, *(tag[name] for name in named for tag in html(**{name: True}))}


def test_every_message_is_translated_and_no_translation_is_stale(xolo):
    xolo.spawn(sys.executable, ROOT / "scripts" / "translate", "--check").wait()


@pytest.mark.usefixtures("resolver")
@pytest.mark.slow
def test_no_page_in_spanish_has_english_left_in_it(tmp_path, console):
    acme, _ = eventful_fleet(tmp_path)
    left = set()
    for address, page in every_page(console, acme).items():
        english = texts(page)
        spanish = texts(console.get(address, headers={"Accept-Language": "es-AR"}))
        left |= {text for text in spanish if ENGLISH.search(text.lower())}
        left |= {text for text in english & spanish if re.fullmatch(r"[A-Z][a-z ]+", text)}
    assert left <= ALIKE, "|".join(left - ALIKE)


@pytest.mark.parametrize("live", [False, True])
def test_a_moves_log_is_stored_in_english_and_told_in_spanish(postgres, live):
    with translation.override("es"):
        postgres.moved(live=live, max_pause_ms=5000, drop_source=True)
        postgres.move()
        told = {line.message: wording.retell(line.message) for line in LogEntry.objects.all()}
    assert "Creating the schema." in told
    assert [text for stored, text in told.items() if text == stored or ENGLISH.search(text)] == []


@pytest.mark.parametrize(
    ("english", "spanish"),
    [
        ("Status changed from active to suspended.", "El estado pasó de activo a suspendido."),
        (
            "Step keep_source failed: it was cancelled.",
            "Falló el paso conservar origen: se canceló.",
        ),
        ("TENANCY_JOB_CANCELLED: it was cancelled.", "TENANCY_JOB_CANCELLED: se canceló."),
        (
            "models[g1].graph: ambiguous ID at /id; add a serialized override",
            "models[g1].graph: ID ambiguo en /id; agregue un reemplazo",
        ),
        (
            'orphan: quota.id: 7 distinct values; examples: "a"; 6 omitted',
            'huérfano: quota.id: 7 valores distintos; ejemplos: "a"; se omiten 6',
        ),
        # A name stays as it is, even if it is one of Xolo's words or messages.
        ("Copied branch: 3,000 rows.", "Se copió branch: 3\xa0000 filas."),
        ('Forgot server "it was cancelled.".', 'Se olvidó el servidor "it was cancelled.".'),
        ('Forgot server "{0}".', 'Se olvidó el servidor "{0}".'),
        ("deadlock detected on relation 7", "deadlock detected on relation 7"),
    ],
)
def test_a_message_keeps_its_values(english, spanish):
    assert wording.retell(english) == english
    with translation.override("es"):
        assert wording.retell(english) == spanish


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data())
def test_no_value_is_lost_from_any_message(data):
    message = data.draw(st.sampled_from(wording.messages_of("es")))
    name = st.text("XYZ019<>{}%\\é", min_size=1, max_size=8)
    values = [f"«{data.draw(name)}»" for _ in message.parts[1:]]
    for number in message.words:
        values[number] = "xyz 7"
    text = "".join(part + value for part, value in zip(message.parts, [*values, ""], strict=True))
    with translation.override("es"):
        told = wording.retell(text)
    assert [value for value in values if value not in told] == []


def test_the_api_answers_in_english_whatever_the_client_prefers(console):
    spanish = {"Accept-Language": "es"}
    assert "Resumen" in console.get("/admin/", headers=spanish).text
    assert Client().post("/api/v1/", headers=spanish).json() == Client().post("/api/v1/").json()
    assert translation.get_language() == "en"
