"""Events and settings as pydantic models: their only definition."""
