"""Tells a payment gateway, mid-charge, which benefit applies, and audits every answer."""
