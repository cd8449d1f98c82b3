"""What to deploy: the losses of a backtest summed by period, the comparisons made from them, and their words."""
