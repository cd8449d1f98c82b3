"""Choose a new tenant's prior from how each expert did for other tenants. The losses are made up."""

import numpy as np

from hedgerow import Predictor, solve_game

EXPERTS, SCENARIOS = ["gbm", "seasonal", "rules"], ["retail", "travel", "news", "launch week"]
LOSSES = np.array([[0.10, 0.25, 0.20, 0.90], [0.30, 0.15, 0.70, 0.35], [0.60, 0.65, 0.55, 0.60]])

safest = solve_game(LOSSES, rows=EXPERTS, columns=SCENARIOS)
print(f"Worst loss of the best single expert  {LOSSES.max(axis=1).min():.3f}")
print(f"Worst loss of an even mix             {LOSSES.mean(axis=0).max():.3f}")
print(f"Worst loss of the safest mix          {safest.value:.3f}")
print("Its shares:", ", ".join(f"{name} {share:.2f}" for name, share in safest.row.items()))

tenant = Predictor("adahedge", **safest.settings())
print(f"First prediction: {tenant.predict('q1', {'gbm': 120, 'seasonal': 100, 'rules': 40}):.1f}")
