"""Learning for forecasts: panels of series, quantiles as advice, and quantiles from errors."""
