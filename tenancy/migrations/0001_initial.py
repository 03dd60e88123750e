import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import tenancy.models.jobs


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Event",
            fields=[
                ("number", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=64)),
                ("tenant_slug", models.CharField(blank=True, max_length=48)),
                ("data", models.JSONField(default=dict)),
                ("at", models.DateTimeField(auto_now_add=True, db_index=True)),
            ],
            options={
                "ordering": ["number"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="EventCounter",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("last", models.BigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=32)),
                (
                    "token",
                    models.CharField(
                        default=tenancy.models.jobs.new_token, max_length=16, unique=True
                    ),
                ),
                ("tenant_slug", models.CharField(max_length=48, verbose_name="tenant")),
                ("options", models.JSONField(default=dict)),
                ("actor", models.CharField(blank=True, max_length=200, verbose_name="started by")),
                ("previous_status", models.CharField(blank=True, max_length=16)),
                ("previous_message", models.CharField(blank=True, max_length=500)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("step", models.CharField(blank=True, max_length=32)),
                ("progress", models.JSONField(default=list)),
                ("cancel_requested", models.BooleanField(default=False)),
                ("committed", models.BooleanField(default=False)),
                ("settling", models.JSONField(default=dict)),
                ("settled", models.BooleanField(db_index=True, default=False)),
                ("result", models.JSONField(default=dict)),
                ("summary", models.TextField(blank=True)),
                ("error_code", models.CharField(blank=True, max_length=64)),
                ("error", models.TextField(blank=True)),
                ("lease_holder", models.CharField(blank=True, max_length=16)),
                ("lease_expires_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("sent_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["-id"],
                "permissions": [("cancel_job", "Can cancel a job")],
            },
        ),
        migrations.CreateModel(
            name="Server",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.SlugField(max_length=63, unique=True)),
                (
                    "engine",
                    models.CharField(
                        choices=[("postgres", "PostgreSQL"), ("sqlite", "SQLite")],
                        default="postgres",
                        max_length=16,
                    ),
                ),
                ("host", models.CharField(blank=True, max_length=255)),
                ("port", models.PositiveIntegerField(blank=True, null=True)),
                ("admin_user", models.CharField(blank=True, max_length=63)),
                ("encrypted_password", models.TextField(blank=True, editable=False)),
                (
                    "path",
                    models.CharField(
                        blank=True,
                        help_text="PostgreSQL: the database that the admin connects to (postgres if empty). SQLite: the absolute path of the folder.",
                        max_length=1024,
                        verbose_name="database or folder",
                    ),
                ),
                (
                    "sslmode",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("disable", "disable"),
                            ("prefer", "prefer"),
                            ("require", "require"),
                            ("verify-ca", "verify-ca"),
                            ("verify-full", "verify-full"),
                        ],
                        help_text="If empty: prefer on this machine, require for any other.",
                        max_length=16,
                        verbose_name="TLS mode",
                    ),
                ),
                (
                    "sslrootcert",
                    models.CharField(
                        blank=True, max_length=1024, verbose_name="CA certificate file"
                    ),
                ),
                (
                    "sslcert",
                    models.CharField(
                        blank=True, max_length=1024, verbose_name="client certificate file"
                    ),
                ),
                (
                    "sslkey",
                    models.CharField(blank=True, max_length=1024, verbose_name="client key file"),
                ),
                (
                    "max_tenants",
                    models.PositiveIntegerField(
                        blank=True, help_text="Empty for no limit.", null=True
                    ),
                ),
                ("version", models.CharField(blank=True, editable=False, max_length=64)),
                ("fingerprint", models.CharField(blank=True, editable=False, max_length=64)),
                (
                    "checked_at",
                    models.DateTimeField(editable=False, null=True, verbose_name="last reached"),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="JournalEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=16)),
                ("name", models.CharField(max_length=255)),
                ("identity", models.BigIntegerField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[("open", "Open"), ("kept", "Kept"), ("gone", "Gone")],
                        default="open",
                        max_length=8,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="journal",
                        to="tenancy.job",
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="journal",
                        to="tenancy.server",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="KeptCopy",
            fields=[],
            options={
                "verbose_name_plural": "kept copies",
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("tenancy.journalentry",),
        ),
        migrations.AddField(
            model_name="job",
            name="slot",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="reservations",
                to="tenancy.server",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="source",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="tenancy.server",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="target",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="tenancy.server",
            ),
        ),
        migrations.CreateModel(
            name="Tenant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "slug",
                    models.CharField(
                        max_length=48,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z0-9][a-z0-9_-]*\\Z",
                                "Use lower-case letters, digits, - and _, and start with a letter or a digit.",
                            )
                        ],
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("provisioning", "Provisioning"),
                            ("active", "Active"),
                            ("maintenance", "Maintenance"),
                            ("suspended", "Suspended"),
                            ("failed", "Failed"),
                        ],
                        db_index=True,
                        max_length=16,
                    ),
                ),
                (
                    "message",
                    models.CharField(
                        blank=True, max_length=500, verbose_name="maintenance message"
                    ),
                ),
                (
                    "hostname",
                    models.CharField(
                        blank=True,
                        help_text="A domain of the tenant's own, by which the middleware finds it.",
                        max_length=253,
                        null=True,
                        unique=True,
                        validators=[django.core.validators.DomainNameValidator()],
                        verbose_name="host name",
                    ),
                ),
                ("database", models.CharField(blank=True, max_length=255)),
                (
                    "owner",
                    models.CharField(blank=True, max_length=63, verbose_name="database owner"),
                ),
                (
                    "username",
                    models.CharField(blank=True, max_length=63, verbose_name="database user"),
                ),
                ("encrypted_password", models.TextField(blank=True, editable=False)),
                ("adopted", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "held_by",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="held_tenant",
                        to="tenancy.job",
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tenants",
                        to="tenancy.server",
                    ),
                ),
            ],
            options={
                "ordering": ["slug"],
                "permissions": [
                    ("move_tenant", "Can move a tenant"),
                    ("activate_tenant", "Can activate, suspend or pause a tenant"),
                    ("drop_tenant", "Can drop a tenant's data"),
                ],
            },
        ),
        migrations.AddField(
            model_name="job",
            name="tenant",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="jobs",
                to="tenancy.tenant",
            ),
        ),
        migrations.CreateModel(
            name="LogEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tenant_slug", models.CharField(max_length=48, verbose_name="tenant")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "level",
                    models.CharField(
                        choices=[("info", "Info"), ("warning", "Warning"), ("error", "Error")],
                        default="info",
                        max_length=8,
                    ),
                ),
                ("operation", models.CharField(max_length=64)),
                ("message", models.TextField()),
                ("data", models.JSONField(default=dict)),
                ("actor", models.CharField(blank=True, max_length=200)),
                (
                    "job",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="log",
                        to="tenancy.job",
                    ),
                ),
            ],
            options={
                "verbose_name": "log entry",
                "verbose_name_plural": "log",
                "ordering": ["id"],
                "default_permissions": ("view",),
                "indexes": [models.Index(fields=["tenant_slug", "id"], name="log_by_tenant")],
            },
        ),
        migrations.AddConstraint(
            model_name="journalentry",
            constraint=models.UniqueConstraint(
                fields=("job", "server", "kind", "name"), name="journal_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="tenant",
            constraint=models.UniqueConstraint(
                fields=("server", "database"), name="one_tenant_per_database"
            ),
        ),
    ]
