from typing import Any

from django import forms

from tenancy.engines.base import Login
from tenancy.models import Server
from tenancy.moves.options import (
    COLD_DRAIN_MS,
    LIVE_DRAIN_MS,
    MAX_DRAIN_MS,
    MAX_JOBS,
    MAX_MESSAGE,
    MAX_PAUSE_MS,
    MoveOptions,
)


def password_field(label: str, help_text: str, required: bool = False) -> forms.CharField:
    # Never sent back to the browser, and never filled in with the operator's own.
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(
        label=label, help_text=help_text, required=required, strip=False, widget=widget
    )


def message_field() -> forms.CharField:
    return forms.CharField(
        max_length=MAX_MESSAGE,
        required=False,
        help_text="What the tenant's users see. There is a default.",
    )


class ServerChoice(forms.ModelChoiceField):  # type: ignore[type-arg]
    def __init__(self, **options: Any) -> None:
        super().__init__(Server.objects.with_load(), **options)

    def label_from_instance(self, server: Any) -> str:
        return f"{server} ({server.get_engine_display()}, {server.occupancy} tenants)"


class ServerForm(forms.ModelForm):  # type: ignore[type-arg]
    password = password_field("Admin password", "Stored encrypted. Empty keeps the stored one.")
    field_order = ["name", "engine", "host", "port", "admin_user", "password"]

    class Meta:
        model = Server
        fields = [
            "name", "engine", "host", "port", "admin_user", "path", "max_tenants",
            "sslmode", "sslrootcert", "sslcert", "sslkey", "replication_address",
        ]  # fmt: skip

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Jobs and events know a server by its name.
        for fixed in ("name", "engine"):
            self.fields[fixed].disabled = bool(self.instance.pk)

    def clean_password(self) -> str:
        password: str = self.cleaned_data["password"]
        # Otherwise whoever may edit a server could have its password sent to a host of their own.
        if (
            self.instance.encrypted_password
            and not password
            and {"host", "port", "replication_address"} & {*self.changed_data}
        ):
            raise forms.ValidationError("The address has changed, so type the password again.")
        return password


class SlugForm(forms.Form):
    slug = forms.CharField(help_text="Lower-case letters, digits, - and _.")


class CreateForm(SlugForm):
    server = ServerChoice(required=False, empty_label="The least loaded")


class LoginForm(forms.Form):
    user = forms.CharField(help_text="The application's own user on the database server.")
    password = password_field("Password", "Stored encrypted.", required=True)

    @property
    def login(self) -> Login:
        return Login(self.cleaned_data["user"], self.cleaned_data["password"] or None)


class AdoptForm(SlugForm, LoginForm):
    server = ServerChoice()
    database = forms.CharField(help_text="Its exact name. On a SQLite server, a file name.")
    user = forms.CharField(required=False, help_text="The application's user. Empty: the owner.")
    password = password_field("Password", "Needed to route to it, and to test its login in a move.")
    field_order = ["slug", "server", "database"]


class MaintenanceForm(forms.Form):
    message = message_field()


class HostnameForm(forms.Form):
    hostname = forms.CharField(label="Host name", required=False, help_text="Empty for none.")


class TypedNameForm(forms.Form):
    typed = forms.CharField(
        label="Its name", strip=False, widget=forms.TextInput({"autocomplete": "off"})
    )


class MoveForm(forms.Form):
    target = ServerChoice(label="Move to")
    live = forms.BooleanField(
        label="Live: keep the tenant open but for one short pause",
        required=False,
        help_text="Copies a snapshot, then replicates. The preflight says what that needs.",
    )
    hold = forms.BooleanField(label="Live: once caught up, wait until I cut over", required=False)
    max_pause_ms = forms.IntegerField(
        label="Live: longest pause (ms)",
        min_value=1,
        max_value=MAX_PAUSE_MS,
        required=False,
        initial=MoveOptions.max_pause_ms,
    )
    max_wal_mb = forms.IntegerField(
        label="Live: most WAL to keep (MB)",
        min_value=1,
        required=False,
        help_text="Needed only if the source has no max_slot_wal_keep_size.",
    )
    rebuild = forms.BooleanField(
        label="Rebuild the schema from the tenant's migrations",
        required=False,
        help_text="Needed to change engine. Otherwise the database is cloned as it is.",
    )
    message = message_field()
    drain_ms = forms.IntegerField(
        label="Drain (ms)",
        min_value=0,
        max_value=MAX_DRAIN_MS,
        required=False,
        help_text=f"For requests in progress. Empty: {COLD_DRAIN_MS}, or {LIVE_DRAIN_MS} if live.",
    )
    jobs = forms.IntegerField(
        label="Tables at once", min_value=1, max_value=MAX_JOBS, initial=MoveOptions.jobs
    )
    drop_source = forms.BooleanField(
        label="Drop the source after the switch",
        required=False,
        help_text="Otherwise it is kept, fenced, until you drop it.",
    )

    @property
    def options(self) -> MoveOptions:
        given = {name: value for name, value in self.cleaned_data.items() if value is not None}
        del given["target"]
        return MoveOptions(**given)
