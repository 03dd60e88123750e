from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from migrator.core import plan as files
from migrator.core.serialized import eventql
from migrator.core.serialized.documents import require_json
from migrator.errors import MigratorError, Unparsable
from migrator.profiles import Format, Profile, load_profile, profile_text
from tenancy.models import Tenant


class UploadForm(forms.Form):
    plan = forms.FileField(label="Plan file")
    profile = forms.FileField(
        label="Profile file",
        required=False,
        help_text="Only for a schema other than the gateway's.",
    )

    def clean_plan(self) -> files.Plan | None:
        upload: UploadedFile | None = self.cleaned_data["plan"]
        try:
            return files.plan_from(upload, "the file") if upload else None
        except MigratorError as error:
            raise forms.ValidationError(error.message) from error

    def clean_profile(self) -> str:
        upload: UploadedFile | None = self.cleaned_data["profile"]
        try:
            text = profile_text(upload, "the file") if upload else ""
            load_profile(text)
        except MigratorError as error:
            raise forms.ValidationError(error.message) from error
        return text


class StartForm(UploadForm):
    tenant = forms.ModelChoiceField(Tenant.objects.exclude(server=None))
    plan = forms.FileField(
        label="Plan file", required=False, help_text="Leave it empty to have a new mapping made."
    )
    field_order = ["tenant"]


class ApplyForm(forms.Form):
    digest = forms.CharField(widget=forms.HiddenInput)
    backup = forms.BooleanField(label="I have a backup of this database, and have tested it")
    writers_stopped = forms.BooleanField(
        label="Every server, replica and worker that writes to it is stopped"
    )
    dry_run = forms.BooleanField(
        label="Dry run",
        required=False,
        help_text="Does everything, rolls back, and returns the tenant to how it was.",
    )


class CellForm(forms.Form):
    column = forms.ChoiceField()
    row = forms.CharField(label="Row ID", strip=False)

    def __init__(self, profile: Profile, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._places = {f"{table}.{column}": (table, column) for table, column in profile.formats}
        self.fields["column"] = forms.ChoiceField(choices=[(name, name) for name in self._places])

    @property
    def cell(self) -> files.Cell:
        table, column = self._places[self.cleaned_data["column"]]
        return table, self.cleaned_data["row"], column


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


class OverrideForm(forms.Form):
    # `before` is never a field: a browser would change its line endings.
    after = forms.CharField(
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 8, "spellcheck": "false", "class": "xolo-code"}),
        help_text="Replaces the whole value. Left as stored, it confirms that the text is literal.",
    )

    def __init__(self, override: files.Override, kind: Format | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.initial["after"] = override.after
        self.override, self.kind = override, kind

    def clean_after(self) -> str:
        typed = unix_lines(self.cleaned_data["after"])
        untouched = (self.override.after, self.override.before)
        after = next((text for text in untouched if unix_lines(text) == typed), typed)
        try:
            (eventql.parse if self.kind == "eventql" else require_json)(after)
        except Unparsable as error:
            raise forms.ValidationError(error.message) from error
        return after
