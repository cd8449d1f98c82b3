import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from hedgerow import InputError, Predictor, solve_game
from tests.support.linear_program import game_value

random = np.random.default_rng(0)
line = np.linspace(0, 1, 60)
GAMES = {
    "uniform": random.random((40, 40)),
    "wide": random.normal(size=(5, 300)),
    "tall": random.normal(size=(300, 5)),
    "one row": random.normal(size=(1, 9)),
    "one column": random.normal(size=(9, 1)),
    "one cell": np.array([[-3.0]]),
    "constant": np.full((4, 6), 7.0),
    "repeated strategies": np.tile(random.random((4, 5)), (3, 2)),
    "rank one": np.outer(random.normal(size=30), random.normal(size=20)),
    "zeros and ones": random.integers(0, 2, (30, 20)).astype(float),
    "saddle point": np.add.outer(np.arange(6.0), np.arange(8.0)),
    "diagonal": np.diag(np.arange(1.0, 21)),
    "heavy tails": random.lognormal(0, 3, (20, 50)),
    "distances": np.abs(np.subtract.outer(line, line)) ** 0.5,
    "large offset": 70_000 + random.random((12, 9)),
    "tiny": 1e-12 * random.normal(size=(9, 12)),
}


def assert_certified(payoffs, found, wanted):
    p, q = np.array(list(found.row.values())), np.array(list(found.column.values()))
    rounding = 1e-14 * np.abs(payoffs).max()
    assert min(p.min(), q.min()) >= 0
    assert (p.sum(), q.sum()) == pytest.approx((1, 1))
    assert found.converged
    assert found.gap <= wanted
    assert found.gap == pytest.approx((p @ payoffs).max() - (payoffs @ q).min(), abs=rounding)
    assert abs(found.value - game_value(payoffs)) <= found.gap / 2 + 1e-9 * np.ptp(payoffs) + rounding


@pytest.mark.parametrize("method", ["optimistic", "hedge"])
@pytest.mark.parametrize("name", GAMES)
def test_the_value_is_within_the_certified_gap_of_the_linear_program(name, method):
    assert_certified(GAMES[name], solve_game(GAMES[name], method=method), 1e-3 * np.ptp(GAMES[name]))


@pytest.mark.parametrize("name", GAMES)
def test_optimistic_play_reaches_a_gap_a_thousand_times_smaller(name):
    wanted = 1e-6 * (np.ptp(GAMES[name]) or 1)
    assert_certified(GAMES[name], solve_game(GAMES[name], gap=wanted), wanted)


@settings(max_examples=150)
@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.integers(-3, 3)))
def test_small_games_full_of_ties(payoffs):
    assert_certified(payoffs, solve_game(payoffs), 1e-3 * np.ptp(payoffs))


def test_rock_paper_scissors_is_fair_and_uniform():
    found = solve_game([[0, 1, -1], [-1, 0, 1], [1, -1, 0]], rows=["rock", "paper", "scissors"])
    assert found.value == pytest.approx(0, abs=1e-12)
    assert found.row == pytest.approx({"rock": 1 / 3, "paper": 1 / 3, "scissors": 1 / 3})


def test_maximising_gains_is_minimising_their_negative():
    gains, losses = solve_game(GAMES["wide"], maximise=True), solve_game(-GAMES["wide"])
    assert gains.value == pytest.approx(-losses.value)
    assert gains.row == pytest.approx(losses.row)


def test_running_out_of_rounds_is_reported_with_a_true_gap():
    found = solve_game(GAMES["uniform"], gap=1e-9, max_rounds=20)
    assert (found.converged, found.rounds) == (False, 20)
    assert abs(found.value - game_value(GAMES["uniform"])) <= found.gap / 2


def test_the_row_strategy_becomes_a_prior_that_rules_out_no_expert():
    found = solve_game([[1, 4], [3, 2], [9, 9]], rows=["a", "b", "poor"], gap=1e-6)
    tenant = Predictor("hedge", **found.settings())
    assert tenant.predict("q", {"a": 0, "b": 1, "poor": 0}) == pytest.approx(0.75, abs=1e-3)
    assert 1e-4 < tenant.record()["weights"]["poor"] < 1e-3


@pytest.mark.parametrize(
    ("payoffs", "options", "message"),
    [
        ([[1, 2], [3]], {}, "equal length"),
        ([], {}, "at least one row"),
        ([[1, 2], [np.nan, 4]], {}, "row 2, column 1"),
        ([[1, np.inf]], {}, "row 1, column 2"),
        ([[1], [2]], {"rows": ["a", "a"]}, "name of its own"),
        ([[1]], {"gap": 0}, "above 0"),
        ([[1]], {"gap": np.nan}, "above 0"),
        ([[1]], {"method": "simplex"}, "optimistic or hedge"),
    ],
)
def test_bad_input_is_named(payoffs, options, message):
    with pytest.raises(InputError, match=message):
        solve_game(payoffs, **options)
