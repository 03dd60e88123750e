"""Knows where each tenant's database lives; creates, adopts and moves them."""
