from functools import cached_property
from typing import Any

from django.contrib.admin.views.main import PAGE_VAR
from django.core.paginator import Page, Paginator
from django.http import HttpRequest

PAGES_AHEAD = 200


class NearbyPaginator(Paginator):  # type: ignore[type-arg]
    """Counts only some way past the page that is open: counting a whole log takes too long."""

    def __init__(self, request: HttpRequest, rows: Any, per_page: int) -> None:
        super().__init__(rows, per_page)
        page = request.GET.get(PAGE_VAR, "")
        number = int(page) if page.isdecimal() and len(page) < 10 else 1
        self.horizon = (number - 1 + PAGES_AHEAD) * per_page
        self.rows = rows

    @cached_property
    def count(self) -> int:
        return int(self.rows.order_by().values("pk")[: self.horizon].count())

    def page(self, number: int | str) -> "Page[Any]":
        """Skips the earlier pages in an index, where an OFFSET would read every row of them."""
        if self.validate_number(number) == 1:
            return super().page(number)
        keys: Any = super().page(number).object_list
        on_page = self.rows.filter(pk__in=list(keys.values_list("pk", flat=True)))
        return Page(on_page, self.validate_number(number), self)

    @property
    def has_more(self) -> bool:
        return self.count == self.horizon
