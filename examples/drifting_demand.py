"""Forecast a simulated demand whose response to the cold drifts, and sort its days into kinds without labels."""

import numpy as np

from hedgerow import Predictor

DAYS, DELAY = 1500, 3
random = np.random.default_rng(0)
cold, weekend = random.normal(8, 5, DAYS), np.arange(DAYS) % 7 >= 5
per_degree = 900 + random.normal(0, 6, DAYS).cumsum()
demand = 60_000 + per_degree * cold - 9000 * weekend + random.normal(0, 500, DAYS)
metered = np.where(random.random(DAYS) < 0.02, 0, demand)  # Now and then the meter fails.

tracker, covered, errors = Predictor("particle"), [], []
for day in range(DAYS):
    answer = tracker.answer(day, features={"cold": cold[day], "weekend": float(weekend[day])})
    if day >= DELAY:
        tracker.learn(day - DELAY, metered[day - DELAY])
    if day >= 100:
        covered.append(answer["lower"] <= metered[day] <= answer["upper"])
        errors.append(answer["prediction"] - demand[day])
print(f"Typical error {np.std(errors):.0f}, with noise of 500; the interval covered {np.mean(covered):.0%}")
print(f"Demand per degree is now {per_degree[-1]:.0f}; the estimate is {tracker.record()['coefficients']['cold']:.0f}")

sorter = Predictor("particle-cluster")
for day in range(DAYS):
    peak_hour, peak_ratio = (12.5, 1.15) if weekend[day] else (18.5, 1.4)
    sorter.predict(day, features={"peak_hour": random.normal(peak_hour, 0.7), "ratio": random.normal(peak_ratio, 0.04)})
for cluster in sorter.record()["clusters"]:
    if cluster["share"] > 0.02:
        print(f"{cluster['share']:.0%} of days peak near hour {cluster['centre']['peak_hour']:.1f}")
