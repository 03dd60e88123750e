# ruff: noqa: DJ001, DJ008
from django.db import models


class Customer(models.Model):
    id = models.AutoField(primary_key=True)
    name = models.CharField(max_length=50, unique=True)
    referrer = models.ForeignKey("self", models.PROTECT, null=True)
    last_order = models.ForeignKey("Order", models.SET_NULL, null=True, related_name="+")

    class Meta:
        db_table = "customers"


class Order(models.Model):
    id = models.AutoField(primary_key=True)
    customer = models.ForeignKey(Customer, models.PROTECT, db_column="customer")
    note = models.TextField(null=True)

    class Meta:
        db_table = "orders"


class Sample(models.Model):
    id = models.BigAutoField(primary_key=True)
    small = models.SmallIntegerField(null=True)
    big = models.BigIntegerField(null=True)
    positive = models.PositiveIntegerField(null=True)
    flag = models.BooleanField(null=True)
    real = models.FloatField(null=True)
    money = models.DecimalField(max_digits=20, decimal_places=4, null=True)
    word = models.CharField(max_length=20, null=True, db_index=True)
    text = models.TextField(null=True)
    email = models.EmailField(null=True)
    file = models.FileField(null=True)
    blob = models.BinaryField(null=True)
    token = models.UUIDField(null=True)
    document = models.JSONField(null=True)
    day = models.DateField(null=True)
    clock = models.TimeField(null=True)
    moment = models.DateTimeField(null=True)
    span = models.DurationField(null=True)
    address = models.GenericIPAddressField(null=True)
    doubled = models.GeneratedField(
        expression=models.F("small") * 2, output_field=models.IntegerField(), db_persist=True
    )
    fans = models.ManyToManyField(Customer)
