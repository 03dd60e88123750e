from typing import TYPE_CHECKING, Any

from django import forms
from django.utils.text import format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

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
from tenancy.templatetags.console import occupancy

if TYPE_CHECKING:
    from tenancy.admin.base import Text

LIVE_ONLY = ("hold", "max_pause_ms", "max_wal_mb")


def password_field(label: "Text", help_text: "Text", required: bool = False) -> forms.CharField:
    # Never sent back to the browser, and never filled in with the operator's own.
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(
        label=label, help_text=help_text, required=required, strip=False, widget=widget
    )


def message_field() -> forms.CharField:
    return forms.CharField(
        label=_("Message"),
        max_length=MAX_MESSAGE,
        required=False,
        help_text=_("What the tenant's users see. There is a default."),
    )


class ServerChoice(forms.ModelChoiceField):  # type: ignore[type-arg]
    def __init__(self, **options: Any) -> None:
        super().__init__(Server.objects.with_load(), **options)

    def label_from_instance(self, server: Any) -> str:
        tenants = gettext("tenants: %s") % occupancy(server)
        return f"{server} ({server.get_engine_display()}, {tenants})"


class ServerForm(forms.ModelForm):  # type: ignore[type-arg]
    password = password_field(
        _("Admin password"), _("Stored encrypted. Empty keeps the stored one.")
    )
    field_order = ["name", "engine", "host", "port", "admin_user", "password"]

    class Meta:
        model = Server
        fields = [
            "name", "engine", "host", "port", "admin_user", "path", "max_tenants",
            "sslmode", "sslrootcert", "sslcert", "sslkey", "replication_address",
        ]  # fmt: skip

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance.pk:
            self.fields["password"].help_text = _("Stored encrypted.")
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
            raise forms.ValidationError(_("The address has changed, so type the password again."))
        return password


class SlugForm(forms.Form):
    slug = forms.CharField(label=_("Slug"), help_text=_("Lower-case letters, digits, - and _."))


class CreateForm(SlugForm):
    server = ServerChoice(label=_("Server"), required=False, empty_label=_("The least loaded"))


class LoginForm(forms.Form):
    user = forms.CharField(
        label=_("User"), help_text=_("The application's own user on the database server.")
    )
    password = password_field(_("Password"), _("Stored encrypted."), required=True)

    @property
    def login(self) -> Login:
        return Login(self.cleaned_data["user"], self.cleaned_data["password"] or None)


class AdoptForm(SlugForm, LoginForm):
    server = ServerChoice(label=_("Server"))
    database = forms.CharField(
        label=_("Database"), help_text=_("Its exact name. On a SQLite server, a file name.")
    )
    user = forms.CharField(
        label=_("User"), required=False, help_text=_("The application's user. Empty: the owner.")
    )
    password = password_field(
        _("Password"), _("Needed to route to it, and to test its login in a move.")
    )
    field_order = ["slug", "server", "database"]


class MaintenanceForm(forms.Form):
    message = message_field()


class HostnameForm(forms.Form):
    hostname = forms.CharField(label=_("Host name"), required=False, help_text=_("Empty for none."))


class TypedNameForm(forms.Form):
    typed = forms.CharField(
        label=_("Its name"), strip=False, widget=forms.TextInput({"autocomplete": "off"})
    )


class DroppingForm(forms.Form):
    """The sources of a move are dropped only if the name of what is lost has been typed."""

    drop_source = forms.BooleanField(
        label=_("Drop the source after the switch"),
        required=False,
        help_text=_("Otherwise it is kept, fenced, until you drop it."),
    )
    typed = forms.CharField(
        label=_("To confirm, type the name of the database"),
        required=False,
        strip=False,
        widget=forms.TextInput({"autocomplete": "off"}),
    )

    def __init__(self, source: str, **options: Any) -> None:
        super().__init__(**options)
        self.source = source

    def clean_typed(self) -> None:
        if self.cleaned_data.get("drop_source") and self.cleaned_data["typed"] != self.source:
            raise forms.ValidationError(
                gettext('To drop the source, type its name: "%s".') % self.source
            )


class MoveForm(DroppingForm):
    target = ServerChoice(label=_("Move to"))
    live = forms.BooleanField(
        label=_("Live: keep the tenant open but for one short pause"),
        required=False,
        help_text=_("Copies a snapshot, then replicates. The preflight says what that needs."),
    )
    hold = forms.BooleanField(label=_("Once caught up, wait until I cut over"), required=False)
    max_pause_ms = forms.IntegerField(
        label=_("Longest pause (ms)"),
        min_value=1,
        max_value=MAX_PAUSE_MS,
        required=False,
        initial=MoveOptions.max_pause_ms,
    )
    max_wal_mb = forms.IntegerField(
        label=_("Most WAL to keep (MB)"),
        min_value=1,
        required=False,
        help_text=_("Needed only if the source has no max_slot_wal_keep_size."),
    )
    rebuild = forms.BooleanField(
        label=_("Rebuild the schema from the tenant's migrations"),
        required=False,
        help_text=_("Needed to change engine. Otherwise the database is cloned as it is."),
    )
    message = message_field()
    drain_ms = forms.IntegerField(
        label=_("Drain (ms)"),
        min_value=0,
        max_value=MAX_DRAIN_MS,
        required=False,
        help_text=format_lazy(
            _("For requests in progress. Empty: {0}, or {1} if live."), COLD_DRAIN_MS, LIVE_DRAIN_MS
        ),
    )
    jobs = forms.IntegerField(
        label=_("Tables at once"), min_value=1, max_value=MAX_JOBS, initial=MoveOptions.jobs
    )

    def of_live(self) -> list[forms.BoundField]:
        return [self[name] for name in LIVE_ONLY]

    def seldom_changed(self) -> list[forms.BoundField]:
        return [self[name] for name in ("message", "drain_ms", "jobs")]

    @property
    def options(self) -> MoveOptions:
        given = {name: value for name, value in self.cleaned_data.items() if value is not None}
        # The page hides these unless the move is live, so they may hold what was typed before.
        for name in ("target", *(() if given["live"] else LIVE_ONLY)):
            given.pop(name, None)
        return MoveOptions(**given)
