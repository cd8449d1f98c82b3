"""What a panel says of its series and horizons."""

from random import Random

import pytest

from hedgerow import Predictor


def test_it_counts_the_series_and_gives_each_horizon_its_labels_and_relative_error():
    predictor, random = Predictor(quantiles=[0.1, 0.9]), Random(0)
    for turn in range(900):
        horizon = (3, 1, 2)[turn % 3]
        predictor.predict(turn, {"a": 0.0, "b": 0.1}, series=f"s{turn % 7}", horizon=horizon)
        predictor.learn(turn, random.gauss(0, horizon))
    panel = predictor._model.parts().tail.panel()
    assert (panel["series"], panel["more_horizons"]) == (7, 0)
    assert [(it["horizon"], it["rounds"]) for it in panel["horizons"]] == [(1, 300), (2, 300), (3, 300)]
    assert [it["relative_error"] for it in panel["horizons"]] == pytest.approx([0.5, 1, 1.5], rel=0.2)


def test_quantiles_alone_make_no_panel():
    predictor = Predictor(quantiles=[0.1, 0.9])
    predictor.predict(1, {"a": 0.0})
    assert predictor._model.parts().tail.panel() is None
