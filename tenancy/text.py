"""Text for a terminal. Commands that run without Django use it too."""


def printable(text: str) -> str:
    """A table's name is the tenant's text, and must not drive the operator's terminal."""
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)
