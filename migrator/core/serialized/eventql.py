"""The parser of EventQL, the language of alert queries."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import re2
from lark import Lark, Token, UnexpectedInput, UnexpectedToken

from migrator.core.findings import quote
from migrator.core.serialized.edits import MAX_DEPTH
from migrator.errors import Unparsable

MAX_LENGTH = 100_000
LABELS = ("type", "source", "severity", "org", "user")
GRAMMAR = r"""
    start: ("{" (label ("," label)*)? "}" (attribute | line)*)?
    !label: NAME ("=" | "!=" | "=~" | "!~") STRING
    !attribute: _PIPE NAME ("=" | "!=" | "=~" | "!~") STRING
    !line: ("|=" | "!=" | "|~" | "!~") STRING
    _PIPE: "|"
    NAME: /[^\W\d][\w.:-]*/
    STRING: /"[^"\\]*(\\.[^"\\]*)*"/s
    %ignore /\s+/
"""
ESCAPE = re.compile(r"\\(.)", re.DOTALL)
UNESCAPED = {'"': '"', "\\": "\\", "n": "\n", "t": "\t"}
# Escapes and character classes hold no group.
PARENTHESIS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|(\()|(\))", re.DOTALL)


@dataclass(frozen=True)
class Test:
    # Empty for a line filter.
    name: str
    operator: str
    value: str
    # Of the quoted literal.
    span: tuple[int, int]

    @property
    def is_regexp(self) -> bool:
        return self.operator.endswith("~")


def literal(value: str) -> str:
    escapes = {ord(character): f"\\{letter}" for letter, character in UNESCAPED.items()}
    return f'"{value.translate(escapes)}"'


@cache
def parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", lexer="basic")


@lru_cache(64)
def compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    return re2.compile(pattern.encode(), options)


def require_regexp(test: Test) -> None:
    depth, where = 0, f"at position {test.span[0]}"
    for parenthesis in PARENTHESIS.finditer(test.value):
        depth += bool(parenthesis[1]) - bool(parenthesis[2])
        if depth > MAX_DEPTH:
            raise Unparsable(
                f"eventql: regexp {where} is nested deeper than the limit of {MAX_DEPTH} levels"
            )
    try:
        compiled(test.value)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise Unparsable(f"eventql: invalid regexp {where}: {cause[:200]}") from error


def read_test(kind: str, tokens: list[Token]) -> Test:
    *_, operator, quoted = tokens
    name = "" if kind == "line" else tokens[-3]
    if kind == "label" and name not in LABELS:
        raise Unparsable(
            f"eventql: unknown selector {quote(name)} at position {tokens[0].start_pos}; use one "
            f'of {", ".join(LABELS)}, or the attribute filter | {name}="..."'
        )
    value = ESCAPE.sub(lambda escape: UNESCAPED.get(escape[1], escape[0]), quoted[1:-1])
    start = quoted.start_pos or 0
    test = Test(str(name), str(operator), value, (start, start + len(quoted)))
    if test.is_regexp:
        require_regexp(test)
    return test


def parse(query: str) -> list[Test]:
    if len(query) > MAX_LENGTH:
        raise Unparsable(f"eventql: longer than the limit of {MAX_LENGTH} characters")
    try:
        query.encode()
        tree: Any = parser().parse(query)
    except UnicodeError as error:
        raise Unparsable("eventql: not UTF-8 text") from error
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise Unparsable(f"eventql: unexpected end at position {len(query)}") from error
        at = error.pos_in_stream or 0
        raise Unparsable(
            f"eventql: unexpected {quote(query[at : at + 12])} at position {at}"
        ) from error
    return [read_test(node.data, node.children) for node in tree.children]
