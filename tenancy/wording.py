"""Showing Xolo's own English in the reader's language.

Log lines and errors are stored, and raised by code that has no Django, so they are written once, in
English. A page finds the message that a text was made from, and fills in its translation.
`scripts/translate` collects those messages, with {0}, {1}... where their values go. A
translation writes [{0}] where the value is one of Xolo's own words, such as a state or a job.
"""

import re
from functools import cache
from itertools import islice
from typing import NamedTuple

from django.utils.formats import get_format
from django.utils.translation import get_language, pgettext, trans_real

MESSAGE, WORD = "message", "word"
VALUE = re.compile(r"\{(\d+)\}")
PLACE = re.compile(r"\[\{(\d+)\}\]|\{(\d+)\}")
WORDS = re.compile(r"[a-z_]+(?: [a-z_]+)*")
# "move 14", "mon, tue" or "3 failed, 1 skipped", and nothing else.
ONLY_WORDS = re.compile(r"[a-z_ ,]*\d*|(\d[\d,]* [a-z]+(, |$))+")
THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+")
# After a sentence, or after a label such as an error's code.
GAP = re.compile(r"(?<=[.:]) ")
# A message holds others, as an error holds its cause.
DEEPEST = 4
LONGEST = 4000


class Message(NamedTuple):
    # The English around the values.
    parts: list[str]
    longest_part: str
    translation: str
    # The numbers of the values that are Xolo's own words.
    words: list[int]

    def values_in(self, text: str) -> list[str] | None:
        first, *middle, last = self.parts
        if not text.startswith(first):
            return None
        values, rest = [], text[len(first) :]
        for part in middle:
            if (place := rest.find(part)) < 0:
                return None
            values.append(rest[:place])
            rest = rest[place + len(part) :]
        values.append(rest.removesuffix(last))
        fits = rest.endswith(last) and all(ONLY_WORDS.fullmatch(values[n]) for n in self.words)
        return values if fits else None


@cache
def messages_of(language: str) -> list[Message]:
    """Those with the most words first: they are the least likely to match by chance."""
    # gettext has no public way to list a catalogue. Django's JavaScript view reads it like this.
    catalogue = trans_real.translation(language)._catalog  # type: ignore[attr-defined]
    messages = []
    for key, translation in catalogue.items():
        if isinstance(key, str) and key.startswith(f"{MESSAGE}\x04") and VALUE.search(key):
            parts = VALUE.split(key.partition("\x04")[2])[::2]
            words = [int(number) for number, _ in PLACE.findall(translation) if number]
            messages.append(Message(parts, max(parts, key=len), translation, words))
    return sorted(messages, key=lambda message: -len("".join(message.parts)))


def word(name: str) -> str:
    """A state, a step or a kind of job."""
    told = pgettext(WORD, name.replace(" ", "_")) if name else ""
    # English has no catalogue in which to spell it.
    return told.replace("_", " ").replace("uuid", "UUID")


def words_in(text: str) -> str:
    """As in "move 14" or "mon, tue"."""
    return WORDS.sub(lambda found: word(found[0]), text)


def retell(text: str) -> str:
    """What matches no message, such as a database's own error, stays as it is."""
    messages = messages_of(get_language() or "en")
    if not messages:
        return text
    return "\n".join(_retell(line, messages, DEEPEST) for line in text.split("\n"))


def _retell(text: str, messages: list[Message], depth: int) -> str:
    core = text.strip()
    if not depth or " " not in core or len(core) > LONGEST:
        return text
    if core != text:
        return text.replace(core, _retell(core, messages, depth))
    if (whole := pgettext(MESSAGE, text)) != text:
        return whole
    for message in messages:
        if message.longest_part in text and (values := message.values_in(text)):
            return _fill(message, values, messages, depth)
    # Several messages in a row: take the shortest start that is one, or else skip to the next gap.
    halves = [
        (text[: gap.start()], text[gap.end() :]) for gap in islice(GAP.finditer(text), DEEPEST)
    ]
    for start, rest in halves:
        if _retell(start, messages, 1) != start:
            return f"{_retell(start, messages, depth)} {_retell(rest, messages, depth - 1)}"
    return f"{halves[0][0]} {_retell(halves[0][1], messages, depth - 1)}" if halves else text


def _fill(message: Message, values: list[str], messages: list[Message], depth: int) -> str:
    def value(place: re.Match[str]) -> str:
        if place[1]:
            return words_in(values[int(place[1])])
        number = int(place[2])
        # In quotes, it is somebody's name.
        if message.parts[number].endswith('"'):
            return values[number]
        if THOUSANDS.fullmatch(values[number]):
            return values[number].replace(",", get_format("THOUSAND_SEPARATOR"))
        return _retell(values[number], messages, depth - 1)

    return PLACE.sub(value, message.translation)
