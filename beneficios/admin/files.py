"""Import, with a preview, and export."""

import base64
import hashlib
import zlib
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import content_disposition_header
from django.utils.translation import gettext_lazy as _

from beneficios.admin.base import ReadingPage, TenantPage
from beneficios.admin.history import shown
from beneficios.configuration import editing, revisions
from beneficios.configuration.changes import summarise
from beneficios.errors import InvalidConfiguration, unreadable
from beneficios.sheets import exporting
from beneficios.sheets.importing import LARGEST_FILE, read_file
from beneficios.sheets.notation import Notation
from tenancy.templatetags.console import page_of

# Django refuses a form whose fields add up to more than 2.5 MB.
LARGEST_KEPT = 2_400_000
PROBLEMS_SHOWN = 200
EXPORTS = {
    "xlsx": _("Excel workbook, with everything"),
    "json": _("JSON, with everything"),
    "csv benefits": _("CSV of the benefits"),
    "csv branches": _("CSV of the branches"),
    "csv customer_types": _("CSV of the customer types"),
}


class ImportForm(forms.Form):
    file = forms.FileField(
        label=_("File"), required=False, help_text=_("JSON, CSV or XLSX. An export is a template.")
    )
    replace = forms.BooleanField(
        label=_("Deactivate the benefits that the file does not list"), required=False
    )
    decimal_mark = forms.ChoiceField(
        label=_("Decimal mark"),
        choices=[("", _("As the file shows")), ("comma", "1.234,50"), ("point", "1,234.50")],
        required=False,
    )
    date_order = forms.ChoiceField(
        label=_("Date order"),
        choices=[("", _("As the file shows")), ("day-first", "31/03"), ("month-first", "03/31")],
        required=False,
    )


class Import(TenantPage):
    """The file comes back with the form, so that nothing is stored until it is imported."""

    name, label, permission = "import", _("Import"), "beneficios.replace_configuration"
    explanation = _(
        "Adds and updates by code, all or nothing. You see the changes before they are made."
    )
    form_class = ImportForm
    template_name = "beneficios/import.html"

    def read_upload(self, form: ImportForm) -> tuple[str, bytes]:
        if upload := form.cleaned_data["file"]:
            return upload.name, upload.read(LARGEST_FILE + 1)
        try:
            packed = base64.b64decode(self.request.POST["kept"])
            return self.request.POST["kept_name"], zlib.decompressobj().decompress(
                packed, LARGEST_FILE + 1
            )
        except (KeyError, ValueError, zlib.error):
            raise unreadable("Choose a file.") from None

    def respond(self, form: ImportForm) -> HttpResponse:
        given = form.cleaned_data
        page: dict[str, Any] = {"form": form}
        try:
            name, content = self.read_upload(form)
            if len(kept := base64.b64encode(zlib.compress(content)).decode()) > LARGEST_KEPT:
                raise unreadable("The file is too large for this page. Use `benefits import`.")
            page |= {"kept": kept, "kept_name": name}
            notation = Notation(given["decimal_mark"] or None, given["date_order"] or None)
            imported = read_file(content, given["replace"], notation)
            changes = editing.preview(self.tenant, *imported)
        except InvalidConfiguration as error:
            page |= {"problems": error.problems[:PROBLEMS_SHOWN], "count": len(error.problems)}
            return self.render(**page)
        # Only the very changes that were shown are made, whatever happened in between.
        digest = hashlib.sha256(repr(changes).encode()).hexdigest()
        if self.request.POST.get("confirmed") == digest:
            title = f"Imported {name!r}"
            changes = editing.apply(self.tenant, *imported, self.actor, title)
            self.tell(f"{title}: {summarise(changes)}")
            return redirect(page_of(self.subject))
        page |= {"changes": shown(changes), "digest": digest}
        return self.render(**page, outdated="confirmed" in self.request.POST)


def download(response: Any, kind: str, name: str) -> Any:
    response["Content-Type"] = exporting.CONTENT_TYPES[kind]
    response["Content-Disposition"] = content_disposition_header(True, f"{name}.{kind}")
    return response


class Export(ReadingPage):
    name, label, permission = "export", _("Export"), "beneficios.view_benefit"
    template_name = "beneficios/export.html"
    extra_context = {"formats": EXPORTS}

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if request.GET.get("format") not in EXPORTS:
            return super().get(request, *args, **kwargs)
        kind, _space, section = request.GET["format"].partition(" ")
        version, configuration = revisions.current(self.tenant)
        response = HttpResponse(exporting.export(configuration, kind, section))
        return download(response, kind, f"{self.subject}-{section or 'benefits'}-v{version}")
