from django.db import models


class Decision(models.Model):
    """An audit row, in the tenant's own database. `audit.table` creates the table.

    Only text, whole numbers and one timestamp, which every engine stores alike: SQLite has no
    exact decimal, and a JSON column would not keep what was sent as it was sent.
    """

    decision_id = models.CharField(max_length=36, primary_key=True)
    decided_at = models.DateTimeField()
    transaction_id = models.CharField(max_length=128)
    config_version = models.IntegerField()
    latency_us = models.BigIntegerField()
    currency = models.CharField(max_length=3)
    # In the currency's minor unit.
    amount = models.BigIntegerField()
    discount = models.BigIntegerField()
    cashback = models.BigIntegerField()
    request = models.TextField()
    answer = models.TextField()
    # The run of the web process that answered, and this row's place among that run's rows.
    process = models.BigIntegerField()
    number = models.BigIntegerField()

    class Meta:
        managed = False
        db_table = "xolo_benefit_decision"
        default_permissions = ()
        indexes = [
            models.Index(fields=["decided_at"], name="xolo_decision_by_time"),
            models.Index(fields=["transaction_id"], name="xolo_decision_by_transaction"),
        ]

    def __str__(self) -> str:
        return self.decision_id
