"""Published rules that weigh experts under any convex loss."""
