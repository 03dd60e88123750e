import django.db.models.deletion
import django.db.models.expressions
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Customer",
            fields=[
                ("id", models.AutoField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=50, unique=True)),
                (
                    "referrer",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, to="shop.customer"
                    ),
                ),
            ],
            options={
                "db_table": "customers",
            },
        ),
        migrations.CreateModel(
            name="Order",
            fields=[
                ("id", models.AutoField(primary_key=True, serialize=False)),
                ("note", models.TextField(null=True)),
                (
                    "customer",
                    models.ForeignKey(
                        db_column="customer",
                        on_delete=django.db.models.deletion.PROTECT,
                        to="shop.customer",
                    ),
                ),
            ],
            options={
                "db_table": "orders",
            },
        ),
        migrations.AddField(
            model_name="customer",
            name="last_order",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="shop.order",
            ),
        ),
        migrations.CreateModel(
            name="Sample",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("small", models.SmallIntegerField(null=True)),
                ("big", models.BigIntegerField(null=True)),
                ("positive", models.PositiveIntegerField(null=True)),
                ("flag", models.BooleanField(null=True)),
                ("real", models.FloatField(null=True)),
                ("money", models.DecimalField(decimal_places=4, max_digits=20, null=True)),
                ("word", models.CharField(db_index=True, max_length=20, null=True)),
                ("text", models.TextField(null=True)),
                ("email", models.EmailField(max_length=254, null=True)),
                ("file", models.FileField(null=True, upload_to="")),
                ("blob", models.BinaryField(null=True)),
                ("token", models.UUIDField(null=True)),
                ("document", models.JSONField(null=True)),
                ("day", models.DateField(null=True)),
                ("clock", models.TimeField(null=True)),
                ("moment", models.DateTimeField(null=True)),
                ("span", models.DurationField(null=True)),
                ("address", models.GenericIPAddressField(null=True)),
                (
                    "doubled",
                    models.GeneratedField(
                        db_persist=True,
                        expression=django.db.models.expressions.CombinedExpression(
                            models.F("small"), "*", models.Value(2)
                        ),
                        output_field=models.IntegerField(),
                    ),
                ),
                ("fans", models.ManyToManyField(to="shop.customer")),
            ],
        ),
    ]
