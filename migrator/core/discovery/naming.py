"""What a name suggests, by the conventions of Django, Rails, Laravel and Prisma."""

import re
from collections.abc import Iterable

WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[^\W\d_][^\W\dA-Z_]*")
ID_WORDS = {"id", "pk", "fk", "ref", "key", "no", "num", "number", "code"}
TYPE_WORDS = {"type", "kind", "model", "table", "class", "ct", "ctype"}
# What an ID is called when another column says which table it is of.
ANYTHING = {"object", "obj", "record", "row", "entity", "target", "subject", "resource", "related"}
PEOPLE = {"user", "account", "member", "employee", "staff", "person", "admin"}
ROLES = {"owner", "author", "actor", "creator", "assignee", "manager", "sender", "recipient"}
IRREGULAR = {"people": "person", "children": "child", "statuses": "status"}


def singular(word: str) -> str:
    if word in IRREGULAR:
        return IRREGULAR[word]
    return re.sub(r"(?<=ss|sh|ch)es$|(?<=x)es$|(?<![su])s$", "", re.sub(r"ies$", "y", word))


def words(name: str) -> tuple[str, ...]:
    found = [singular(word.lower()) for word in WORD.findall(re.sub(r"IDs$", "Ids", name))]
    return tuple(found)


def stem(name: str) -> tuple[str, ...]:
    """The words before the one that says that it is an ID. None, if no word says so."""
    found = words(name)
    return found[:-1] if found and found[-1] in ID_WORDS else ()


def table_words(table: str) -> tuple[str, ...]:
    return words(table.rpartition(".")[2]) or (table,)


def nouns(table: str) -> set[str]:
    """Every singular that its last word may have: no rule tells `movies` from `cities`."""
    last = (WORD.findall(table.rpartition(".")[2]) or [table])[-1].lower()
    return {table_words(table)[-1], last.removesuffix("s") or last, last.removesuffix("es") or last}


def names_table(value: str, table: str) -> bool:
    """As `Customer`, `shop.customer` and `App\\Models\\Customer` name `shop_customers`."""
    whole, given = table_words(table), words(value)
    spellings = {"".join(whole[at:]) for at in range(len(whole))}
    return bool({"".join(given), "".join(words(re.split(r"[.:\\/]", value)[-1]))} & spellings)


class Likely:
    """Whether a column or a key is named as if it held the IDs of this table."""

    def __init__(self, table: str, declared: Iterable[str]) -> None:
        self.table, self.noun = table, table_words(table)[-1]
        self._declared = {words(name) for name in declared} - {(), ("id",), ("parent", "id")}
        self._nouns = {*nouns(table), *(ROLES if self.noun in PEOPLE else ())}
        self._joined = {"".join(table_words(table)), *self._nouns}

    def __call__(self, name: str) -> bool:
        found = words(name)
        before = stem(name)
        return (
            found in self._declared
            or "".join(found).removesuffix("id") in self._joined
            or bool(before and before[-1] in self._nouns)
            or (len(found) > 1 and found[0] in ("id", "fk") and found[1] in self._nouns)
            # PostgreSQL folds `billingCustomerId` unless it is quoted.
            or "".join(found).endswith(f"{self.noun}id")
            or (self.noun in PEOPLE and (before or found)[-1:] == ("by",))
        )
