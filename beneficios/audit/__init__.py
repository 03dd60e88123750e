"""The audit's path, in order:

outbox    a bounded queue in each web process, and the thread that ships it to the broker
ledger    the consumer accounts for a batch by its numbers, and parks it in the control database
delivery  it inserts what is parked into each tenant's database, when that is open
"""
