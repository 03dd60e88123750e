import os

from django.db import migrations, models


def welcome(apps, schema_editor):
    if os.environ.get("NOTES_MIGRATION_FAILS"):
        raise RuntimeError("the migration is broken")
    apps.get_model("notes", "Note").objects.create(text="welcome")


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Note", [("id", models.BigAutoField(primary_key=True)), ("text", models.TextField())]
        ),
        migrations.RunPython(welcome),
    ]
