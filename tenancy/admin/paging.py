from typing import Any

from django.core.paginator import Page, Paginator


class KeysFirstPaginator(Paginator):  # type: ignore[type-arg]
    """Skips the earlier pages in an index, where an OFFSET would read every row of them."""

    def page(self, number: int | str) -> "Page[Any]":
        rows: Any = self.object_list
        keys: Any = super().page(number).object_list
        on_page = rows.filter(pk__in=list(keys.values_list("pk", flat=True)))
        return Page(on_page, self.validate_number(number), self)
