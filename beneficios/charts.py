"""For beneficios/chart.html."""

from datetime import datetime
from typing import NamedTuple

from django.template.defaultfilters import floatformat

from beneficios.rules import money


class Bar(NamedTuple):
    start: datetime
    text: str
    percent: int


class Chart(NamedTuple):
    title: str
    total: str
    peak: str
    bars: list[Bar]


def chart(title: str, starts: list[datetime], values: list[int], decimals: int) -> Chart:
    def text(value: int) -> str:
        return floatformat(money.to_text(value, decimals), f"{decimals}g")

    peak = max(values)
    # Rounded up, so that a single payment still shows.
    bars = [
        Bar(start, text(value), -(-100 * value // (peak or 1)))
        for start, value in zip(starts, values, strict=True)
    ]
    return Chart(title, text(sum(values)), text(peak), bars)
