"""Events and tenant settings."""
