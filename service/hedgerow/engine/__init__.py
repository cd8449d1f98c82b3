"""The engine: the join, expiry, tenants and their stored form. It does no I/O and reads no clock."""
