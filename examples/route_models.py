"""Route each request to one of three scikit-learn models, by quality and cost, seeing only the chosen model's result.

The requests are handwritten digits, of which some arrive clean and some noisy. A small model reads the clean ones
well enough, and the noisy ones are worth a dearer model. The router is told only how noisy a request looks, and
afterwards whether the answer was right. It needs scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from hedgerow import Predictor

COSTS = {"tree": 0.0, "forest": 0.08, "neighbours": 0.25}  # of one call, where a wrong answer costs 1
rng = np.random.default_rng(0)
images, digits = load_digits(return_X_y=True)
train, live = np.split(rng.permutation(len(digits)), [1100])
models = {
    "tree": DecisionTreeClassifier(random_state=0),
    "forest": ExtraTreesClassifier(8, random_state=0),
    "neighbours": KNeighborsClassifier(5),
}

rows = rng.choice(live, 8000)
requests = images[rows] + rng.choice([0, 0, 7], len(rows))[:, None] * rng.normal(size=(len(rows), 64))
# A live router calls only the model that it chose. All are called here, to compare it with always using one.
losses = {
    name: (model.fit(images[train], digits[train]).predict(requests) != digits[rows]) + COSTS[name]
    for name, model in models.items()
}

router, calls = Predictor(task="choice", prior=dict.fromkeys(models, 1)), []
for id, request in enumerate(requests):
    speckle = np.abs(request.reshape(8, 8)[:, [0, 7]]).mean()  # The margins of a clean image are blank.
    calls.append(router.predict(id, features={"speckle": speckle}))
    router.learn(id, loss=losses[calls[-1]][id])

for name in models:
    print(
        f"always {name}: mean loss {losses[name].mean():.3f}; the router sent it {calls.count(name) / len(calls):.0%}"
    )
print(f"router: mean loss {router.record()['loss'] / len(calls):.3f}")
