"""schemathesis's hooks. They aim its requests at rows that exist, and at no server but ours."""

import os
from pathlib import Path
from zlib import crc32

import schemathesis

FOLDER = Path(os.environ["XOLO_TEST_FOLDER"])
# Xolo connects to whatever address it is given, and creates a SQLite server's folder.
URLS = [f"sqlite:///{FOLDER / name}" for name in ("two", "three", "four")] + ["sqlite://relative"]
KNOWN = {
    "slug": ["acme", "globex"],
    "name": ["one", "two"],
    "to": ["one", "two"],
    "server": ["one", "two"],
    "id": [1, 1, 2, 2, 3, 4, 5, 6, 7, 8],
    "code": ["diez", "centro", "socio"],
}


def pick(choices, generated):
    return choices[crc32(ascii(generated).encode()) // 4 % len(choices)]


@schemathesis.hook
def before_call(context, case, kwargs):
    removes = case.method.upper() == "DELETE" and case.path.endswith("{slug}/")
    for values in (case.path_parameters, case.body):
        if not isinstance(values, dict):
            continue
        for name, value in values.items():
            if name == "url" and isinstance(value, str):
                values[name] = pick(URLS, value)
            elif name in KNOWN and not removes and crc32(ascii(values).encode()) % 4:
                values[name] = pick(KNOWN[name], values)
