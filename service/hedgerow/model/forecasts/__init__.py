"""The number task of a tenant that has a panel of series, or publishes quantiles."""
