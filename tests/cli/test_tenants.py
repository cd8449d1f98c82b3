import json

import pytest
from click.testing import CliRunner

from hedgerow.cli import main
from tests.support.broker import free_port
from tests.support.services import ACME, ADMIN, label, question
from tests.support.services import embedded as embedded
from tests.support.services import tenant as tenant


@pytest.fixture
def run(embedded):
    def run(*arguments, status=0, **options):
        env = {"HEDGEROW_URL": embedded.url, "HEDGEROW_API_KEY": ADMIN}
        result = CliRunner().invoke(main, ["tenants", *map(str, arguments)], env=env, catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result.output

    return run


def test_the_life_of_a_tenant(run, embedded, tenant, tmp_path):
    settings = json.loads(run("configure", tenant, "--learner", "hedge", "--set", "label_timeout=2h", "--json"))
    assert settings["settings"].items() >= {"learner": "hedge", "label_timeout": 7200}.items()
    embedded.call("POST", "/v1/questions", question(tenant, 1))
    embedded.call("POST", "/v1/labels", [label(tenant, 1), label(tenant, 1, 0)])
    assert "labelled" in run("question", tenant, 1)
    assert "conflicting_label" in run("rejections", tenant)
    run("export", tenant, tmp_path / "state.json")
    run("import", tenant + "-file", tmp_path / "state.json")
    run("import", tenant + "-pipe", "-", input=run("export", tenant))
    run("reset", tenant)
    assert [json.loads(line)["rounds"] for line in run("--json", "list", "--prefix", tenant).splitlines()] == [0, 1, 1]
    assert json.loads(run("show", tenant + "-file", "--json"))["best_expert"] == "a"
    run("delete", tenant)
    assert "none with this name" in run("show", tenant, status=1)


def test_a_failed_export_keeps_the_old_file(run, tmp_path):
    (tmp_path / "state.json").write_text("old")
    run("export", "absent", tmp_path / "state.json", status=1)
    assert (tmp_path / "state.json").read_text() == "old"


def test_a_hypothesis_class_from_a_file(run, tenant, tmp_path):
    (tmp_path / "class.csv").write_text("instance,h1,h2\nx,0,1\ny,1,1\n")
    output = run("configure", tenant, "--learner", "halving", "--hypotheses", tmp_path / "class.csv", "--json")
    assert json.loads(output)["settings"]["hypotheses"]["kind"] == "table"


def test_names_cannot_steer_the_terminal(run, embedded):
    name = "[red]\x1b[2J/.."
    embedded.call("POST", "/v1/questions", question(name, 1, **{name: 1}))
    for output in (run("list"), run("show", name), run("delete", name)):
        assert "[red]\\x1b[2J/.." in output
        assert "\x1b" not in output


def test_failures_say_what_to_do(run, tenant, tmp_path):
    (tmp_path / "key").write_text(ACME + "\n")
    assert "does not reach" in run("--key-file", tmp_path / "key", "show", tenant, status=1)
    assert "hedgerow serve" in run("list", "--url", f"127.0.0.1:{free_port()}", status=1)
    assert "KEY=VALUE" in run("configure", tenant, "--set", "eta", status=2)
    assert "JSON" in run("import", tenant, tmp_path / "key", status=1)


def test_force_and_retire(run, embedded, tenant, tmp_path):
    embedded.call("POST", "/v1/questions", question(tenant, 1, a=1, b=0, c=0))
    assert "Retired b, c" in run("retire", tenant, "b", "c")
    assert json.loads(run("show", tenant, "--json"))["weights"] == {"a": 1}
    run("export", tenant, tmp_path / "state.json")
    assert "--force" in run("configure", tenant, "--set", "task=classes", status=1)
    run("configure", tenant, "--set", "task=classes", "--force")
    embedded.call("POST", "/v1/questions", question(tenant, 2, a="cat"))
    assert "--force" in run("import", tenant, tmp_path / "state.json", status=1)
    run("import", tenant, tmp_path / "state.json", "--force")
    assert json.loads(run("show", tenant, "--json"))["task"] == "number"


def test_health_is_listed_and_shown(run, embedded, tenant):
    embedded.call("POST", "/v1/questions", question(f"{tenant}-well", 1))
    embedded.call("POST", "/v1/questions", [question(tenant, id, a=1, broken=1e300) for id in range(100)])
    rows = {line.split()[0]: line.split()[-1] for line in run("list", "--prefix", tenant).splitlines() if line.strip()}
    assert (rows[tenant], rows[f"{tenant}-well"]) == ("bad_advice", "ok")
    [finding] = embedded.call("GET", f"/v1/tenants/{tenant}").body["health"]
    assert f"Health: bad_advice: {finding['detail']}" in run("show", tenant) and "broken" in finding["detail"]
