import json
import lzma
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hedgerow.cli import main
from tests.support.driving import Driver, control, question

GAME = "expert,calm,storm\ngbm,1,4.5\nrules,3,2\n"  # gbm gets 2/9, and the value is 23/9.


@pytest.fixture
def game(tmp_path):
    def run(text, *options):
        (tmp_path / "game.csv").write_text(text, "utf-8")
        return CliRunner().invoke(main, ["game", str(tmp_path / "game.csv"), *options])

    return run


@pytest.mark.parametrize(
    "text",
    [
        GAME,
        ",calm,storm\ngbm,1,4.5\nrules,3,2\n",
        "\ufeffLosses by scenario\r\n\r\nexpert;calm;storm;\r\ngbm;1;4,5;\r\n;;;\r\nrules;3;2;\r\n",
    ],
)
def test_json_has_the_value_the_gap_and_both_strategies_by_name(game, text):
    found = json.loads(game(text, "--json", "--gap", "1e-6").stdout)
    assert abs(found["value"] - 23 / 9) <= found["gap"] <= 1e-6
    assert found["row"] == pytest.approx({"gbm": 2 / 9, "rules": 7 / 9}, abs=1e-5)
    assert found["column"] == pytest.approx({"calm": 5 / 9, "storm": 4 / 9}, abs=1e-5)


@pytest.mark.parametrize("text", ["1,4.5\n3,2\n", ",0,1\n0,1,4.5\n1,3,2\n", "n,a,b\n1,1,4.5\n2,3,2\n"])
def test_strategies_may_be_numbered_or_unnamed(game, text):
    assert json.loads(game(text, "--json").stdout)["value"] == pytest.approx(23 / 9, abs=0.002)


def test_names_stay_text_on_a_terminal(game):
    output = game(",a\n[red]\x1b[2J,1\n").stdout
    assert "[red]\\x1b[2J" in output
    assert "Value   1\n" in output


def test_a_live_tenant_loads_the_row_strategy_as_its_prior(game, tmp_path):
    game(GAME, "--gap", "1e-6", "--out", str(tmp_path / "prior.json"))
    engine = Driver()
    engine.send(control("configure", settings=json.loads((tmp_path / "prior.json").read_text())))
    engine.send(question("q", {"gbm": 9, "rules": 0}))
    assert engine.predictions[0]["prediction"] == pytest.approx(2, abs=0.01)


def test_an_unmet_gap_is_a_failure_that_writes_no_prior(game, tmp_path):
    result = game(GAME, "--json", "--gap", "1e-12", "--max-rounds", "3", "--out", str(tmp_path / "prior.json"))
    assert (result.exit_code, json.loads(result.stdout)["converged"]) == (1, False)
    assert not (tmp_path / "prior.json").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\nx,1,\ny,3,2\n", "line 2: column 'b' needs a payoff"),
        (",a,b\nx,1,2\ny,lots,2\n", "line 3: column 'a'"),
        (",a,b\nx,1,2\n,3,2\n", "line 3: the row has no name"),
        (",a,b\nx,1,2\nx,3,2\n", "2 are named 'x'"),
        ("a,b,c\n0,1,-1\n-1,0,1\n1,-1,0\n", "put a column of names before it"),
        (",a,b\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(game, text, message):
    result = game(text)
    assert result.exit_code == 1
    assert message in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", [["game"], ["replay", "--strict"], ["boost", "--out", "out.json"], ["dimension"]])
def test_an_early_error_in_a_long_file_ends_any_command_with_status_1(tmp_path, command):
    """Arrow is still reading ahead when the command ends."""
    rows = "".join(f"r{row * 7919 % 1000003},{row % 2},{row // 2 % 2}\n" for row in range(600_000))
    (tmp_path / "t.csv.xz").write_bytes(lzma.compress(f"instance,a,label\nx,0,1\nshort\n{rows}".encode(), preset=0))
    arguments = [sys.executable, "-m", "hedgerow", *command, "t.csv.xz"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "line 3: the row has 1 cells" in done.stderr
