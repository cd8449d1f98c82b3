"""Start a tenant from labelled history, and watch it outlive a change that the frozen model does not.

The orders are simulated. At first, large ones from new accounts are risky. Later the risk moves to old accounts.
"""

import numpy as np

from hedgerow import Predictor, boost

NAMES = ["amount", "account_age", "hour"]
random = np.random.default_rng(0)


def orders(count, age_effect):
    amount, age, hour = random.lognormal(4, 1, count), random.uniform(0, 1000, count), random.integers(24, size=count)
    risk = 2 * (np.log(amount) - 4) + age_effect * (age - 500) / 200 + random.normal(0, 0.3, count)
    return np.c_[amount, age, hour], risk > 1


model = boost(*orders(5000, age_effect=-1), names=NAMES)
print(f"{len(model.trees)} trees, with an error of {model.validation_error:.1%} on held-out history")

tenant, id = Predictor(**model.settings()), 0  # A service takes the same settings.
for period, age_effect in [("as before", -1), ("just changed", 1), ("later", 1)]:
    features, labels = orders(4000, age_effect)
    mistakes = 0
    for row, label in zip(features.tolist(), labels.tolist(), strict=True):
        id += 1
        mistakes += tenant.predict(id, features=dict(zip(NAMES, row, strict=True))) != label
        tenant.learn(id, int(label))
    print(f"{period:13} frozen model {np.mean(model.predict(features) != labels):6.1%}   tenant {mistakes / 4000:6.1%}")
