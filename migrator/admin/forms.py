from typing import Any
from zlib import crc32

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.utils.translation import gettext_lazy as _

from migrator.core import plan as files
from migrator.core.serialized import eventql
from migrator.core.serialized.documents import require_json
from migrator.errors import MigratorError, Unparsable
from migrator.plans import Wanted
from migrator.profiles import MAX_BYTES, Format, Profile, decide, load_profile, profile_text
from tenancy.models import Tenant


class UploadForm(forms.Form):
    plan = forms.FileField(label=_("Plan file"))
    profile = forms.FileField(
        label=_("Profile file"),
        required=False,
        help_text=_("Only for a schema other than the gateway's."),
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


class DiscoverForm(forms.Form):
    tables = forms.CharField(label=_("Tables to re-key"), help_text=_("Separate them with commas."))
    type = forms.ChoiceField(
        label=_("Stored as"),
        required=False,
        choices=[
            ("", _("Whatever suits the key and the engine")),
            ("uuid", _("Native uuid (PostgreSQL)")),
            ("text", _("Text with hyphens")),
            ("hex", _("32 digits (Django on SQLite)")),
        ],
    )
    version = forms.TypedChoiceField(
        label=_("UUID version"),
        required=False,
        coerce=int,
        choices=[(4, _("4: random")), (7, _("7: in the order of the old keys"))],
    )
    keep_old = forms.CharField(
        label=_("Column for the old IDs"),
        required=False,
        max_length=63,
        help_text=_("Name a new column to keep them, so that old URLs can be redirected."),
    )

    @property
    def wanted(self) -> Wanted:
        given = self.cleaned_data
        tables = [name for part in given["tables"].split(",") if (name := part.strip())]
        choices = {name: given[name] for name in ("type", "version", "keep_old") if given[name]}
        return {"tables": tables, "choices": choices}


class DecideForm(forms.Form):
    CHOICES = [("undecided", _("Undecided")), ("convert", _("Convert")), ("dismiss", _("Dismiss"))]

    def __init__(self, profile: Profile, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.profile = profile
        # By what each is about, so that a stale page cannot decide another in its place.
        self._routes = {
            f"candidate-{crc32(f'{route}{each}'.encode())}": route
            for route, each in profile.candidates.items()
        }
        for name, each in zip(self._routes, profile.candidates.values(), strict=True):
            self.fields[name] = forms.ChoiceField(
                label=str(each),
                choices=self.CHOICES,
                initial=each.decision,
                help_text=each.evidence,
            )

    @property
    def text(self) -> str:
        decisions = {route: self.cleaned_data[name] for name, route in self._routes.items()}
        return decide(self.profile, decisions)


class ProfileForm(forms.Form):
    text = forms.CharField(
        label=_("Profile"),
        max_length=MAX_BYTES,
        widget=forms.Textarea({"rows": 30, "spellcheck": "false", "class": "xolo-code"}),
    )

    def clean_text(self) -> str:
        try:
            return load_profile(unix_lines(self.cleaned_data["text"]) + "\n").text
        except MigratorError as error:
            raise forms.ValidationError(error.message) from error


class StartForm(UploadForm, DiscoverForm):
    tables = forms.CharField(
        label=_("Tables to re-key"),
        required=False,
        help_text=_(
            "Separate them with commas. Leave it empty for a gateway store or a profile file."
        ),
    )
    tenant = forms.ModelChoiceField(Tenant.objects.exclude(server=None), label=_("Tenant"))
    plan = forms.FileField(
        label=_("Plan file"),
        required=False,
        help_text=_("Leave it empty to have a new mapping made."),
    )
    field_order = ["tenant"]

    def clean(self) -> None:
        given = self.cleaned_data
        if given.get("tables") and (given.get("plan") or given.get("profile")):
            raise forms.ValidationError(
                _("Name tables to discover, or upload files, but not both.")
            )


class ApplyForm(forms.Form):
    digest = forms.CharField(widget=forms.HiddenInput)
    backup = forms.BooleanField(label=_("I have a backup of this database, and have tested it"))
    writers_stopped = forms.BooleanField(
        label=_("Every server, replica and worker that writes to it is stopped")
    )
    dry_run = forms.BooleanField(
        label=_("Dry run"),
        required=False,
        help_text=_("Does everything, rolls back, and returns the tenant to how it was."),
    )


class CellForm(forms.Form):
    column = forms.ChoiceField(label=_("Column"))
    row = forms.CharField(label=_("Row ID"), strip=False)

    def __init__(self, profile: Profile, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._places = {f"{table}.{column}": (table, column) for table, column in profile.formats}
        self.fields["column"] = forms.ChoiceField(
            label=_("Column"), choices=[(name, name) for name in self._places]
        )

    @property
    def cell(self) -> files.Cell:
        table, column = self._places[self.cleaned_data["column"]]
        return table, self.cleaned_data["row"], column


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


class OverrideForm(forms.Form):
    # `before` is never a field: a browser would change its line endings.
    after = forms.CharField(
        label=_("After"),
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 8, "spellcheck": "false", "class": "xolo-code"}),
        help_text=_(
            "Replaces the whole value. Left as stored, it confirms that the text is literal."
        ),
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
