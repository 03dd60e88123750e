from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tenancy", "0010_console")]

    operations = [
        migrations.AddField(
            model_name="job",
            name="lineage",
            field=models.CharField(blank=True, max_length=64),
        ),
    ]
