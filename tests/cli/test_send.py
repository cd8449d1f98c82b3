# ruff: noqa: F811
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import trustme

from tests.support.deployment import until
from tests.support.forecasts import HUB, day, hub_rows, hub_truths
from tests.support.replaying import read_lines, replay, run, write
from tests.support.server import Server
from tests.support.services import ACME, ADMIN, embedded, tenant, worker  # noqa: F401

LEARNED = ("rounds", "loss", "regret", "bound", "weights", "pending", "expired", "orphaned")


def learned(record):
    return {name: record[name] for name in LEARNED}


def table_of(path, tenants, count=600, seed=0):
    rows = np.random.default_rng(seed).random((count, 3)).tolist()
    return write(
        path, [["tenant", "a", "b", "label"], *([tenants[t % len(tenants)], *row] for t, row in enumerate(rows))]
    )


def send(server, path, *arguments, key=ADMIN):
    return run("send", path, "--url", server.url, "--json", *arguments, env={"HEDGEROW_API_KEY": key})


def record_of(server, tenant):
    return server.call("GET", f"/v1/tenants/{tenant}").body


@pytest.mark.parametrize("delay", [0, 7])
def test_http_equals_replay_and_a_rerun_changes_nothing(embedded, tenant, tmp_path, delay):
    table = table_of(tmp_path / "t.csv", [tenant, f"{tenant}-2"])
    options = ["--delay", delay, "--learner", "boa", "--id-prefix", "r"]
    expected = replay(table, *options, "--predictions", tmp_path / "expected").records
    for attempt in range(2):
        sent = send(embedded, table, *options, "--predictions", tmp_path / "sent").record
        assert (sent["questions"], sent["labels"], sent["rejected"]) == (600, 600, 0)
        assert read_lines(tmp_path / "sent") == read_lines(tmp_path / "expected")
        records = [record_of(embedded, it["tenant"]) for it in expected]
        assert list(map(learned, records)) == list(map(learned, expected))
        assert records[0]["duplicates"] == 600 * attempt


def test_rows_of_another_file_are_not_taken_for_repeats(embedded, tenant, tmp_path):
    for seed in (0, 1, 0):
        assert send(embedded, table_of(tmp_path / "t.csv", [tenant], 10, seed)).status == 0
    assert record_of(embedded, tenant)["rounds"] == 20


def test_a_rerun_does_not_repeat_a_reset(embedded, tenant, tmp_path):
    events = [{"action": "configure", "settings": {"learner": "hedge"}}, {"action": "reset"}]
    file = write(tmp_path / "e.jsonl", [*events, {"id": 1, "advice": {"a": 1}}, {"id": 1, "label": 1}, {"id": 2}])
    for _ in range(2):
        done = send(embedded, file, "--tenant", tenant)
        assert done.record["rejected"] == 1 and "Rejected line 5" in done.err
        assert record_of(embedded, tenant)["rounds"] == 1


def test_a_table_is_read_as_the_live_tenant_needs(embedded, tenant, tmp_path):
    embedded.call("PUT", f"/v1/tenants/{tenant}", {"task": "classes"})
    assert send(embedded, write(tmp_path / "t.csv", "a,b,label\ncat,dog,cat\n"), "--tenant", tenant).status == 0
    assert record_of(embedded, tenant)["best_expert"] == "a"


def test_a_live_tenant_imports_what_replay_exports(embedded, tenant, tmp_path):
    table = table_of(tmp_path / "t.csv", [tenant], 50)
    record = replay(table, "--export", tmp_path / "state.json").record
    replay(table, "--export", tmp_path / "state.jsonl")
    other = f"{tenant}-2"
    imported = run(
        "tenants", "import", other, tmp_path / "state.json", "--url", embedded.url, env={"HEDGEROW_API_KEY": ADMIN}
    )
    assert imported.status == send(embedded, tmp_path / "state.jsonl").status == 0
    assert learned(record_of(embedded, tenant)) == learned(record_of(embedded, other)) == learned(record)


def test_refusals_end_it_with_the_cause(embedded, tenant, tmp_path):
    table = table_of(tmp_path / "t.csv", [tenant], 5)
    for done, cause in [(send(embedded, table, key=ACME), "key"), (send(embedded, table, "--set", "nope=1"), "nope")]:
        assert done.status == 1 and cause in done.err
    assert embedded.call("GET", f"/v1/tenants/{tenant}").status == 404


def test_https_with_an_authority_and_a_key_in_files(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    config, table = f'[http]\ncert_file = "{tmp_path}/server.pem"', table_of(tmp_path / "t.csv", ["acme"], 5)
    with Server(tmp_path, config=config, env={"HEDGEROW_ADMIN_KEY": ADMIN}) as server:
        assert "TLS" in send(server, table).err
        files = ["--ca-file", tmp_path / "ca.pem", "--key-file", write(tmp_path / "key", f"{ADMIN}\n")]
        assert send(server, table, *files, key="").record["events"] == 10


@pytest.mark.slow
@pytest.mark.kafka
@pytest.mark.parametrize("way", ["--broker", "--url"])
def test_kafka_equals_replay_and_a_rerun_changes_nothing(worker, broker, tenant, tmp_path, way):
    table = table_of(tmp_path / "t.csv", [f"{tenant}-{t}" for t in range(5)], 6000)
    expected = replay(table, "--learner", "adahedge", "--delay", 3).records
    target = [broker, "--prefix", worker.deployment.prefix] if way == "--broker" else [worker.url]
    for attempt in range(2):
        assert (
            run("send", table, way, *target, "--delay", 3, "--json", env={"HEDGEROW_API_KEY": ADMIN}).record["events"]
            == 12_000
        )
        for record in expected:
            wanted = {"rounds": 1200, "duplicates": 2400 * attempt}.items()
            until(lambda: record_of(worker, record["tenant"]).items() >= wanted, "the events")  # noqa: B023
            assert learned(record_of(worker, record["tenant"])) == learned(record)


@pytest.mark.slow
@pytest.mark.kafka
def test_a_hub_through_kafka_equals_its_replay(worker, broker, tenant, tmp_path):
    table, labels = write(tmp_path / "hub.csv", [HUB, *hub_rows()]), write(tmp_path / "truths.csv", hub_truths())
    options = ["--labels", labels, "--learner", "auto", "--tenant", tenant]
    expected = replay(table, *options).record
    assert run("send", table, *options, "--broker", broker, "--prefix", worker.deployment.prefix).status == 0
    until(lambda: record_of(worker, tenant).get("rounds") == expected["rounds"], "the truths")
    found = record_of(worker, tenant)
    assert learned(found) == learned(expected) and found["coverage"] == expected["coverage"]


@pytest.mark.slow
def test_the_example_serves_three_models_better_than_the_best_of_them(tmp_path):
    script = Path(__file__).parents[2] / "examples" / "serve_models.py"
    with Server(tmp_path) as server:
        done = subprocess.run([sys.executable, script, "--url", server.url], capture_output=True, text=True)
        record = record_of(server, "models-example")
    assert done.returncode == 0 and "After 1250 pages" in done.stdout, done.stderr
    assert record["weights"].keys() == {"logistic", "bayes", "tree"} and record["pending"] == 0
    assert record["regret"] < 0


def test_another_learner_keeps_pending_questions_and_another_task_needs_force(embedded, tenant, tmp_path):
    embedded.call("POST", "/v1/questions", {"tenant": tenant, "id": "old", "advice": {"a": 1, "b": 0}})
    assert send(embedded, table_of(tmp_path / "t.csv", [tenant], 5), "--learner", "hedge").status == 0
    assert embedded.call("POST", "/v1/labels", {"tenant": tenant, "id": "old", "label": 1}).body["status"] == "applied"
    classes = [write(tmp_path / "c.csv", "a,label\n1,1\n"), "--tenant", tenant, "--set", "task=classes"]
    refused = send(embedded, *classes)
    assert refused.status == 1 and "--force" in refused.err
    assert record_of(embedded, tenant).items() >= {"learner": "hedge", "rounds": 6, "questions": 6}.items()
    assert send(embedded, *classes, "--force").status == 0 and record_of(embedded, tenant)["task"] == "classes"


@pytest.mark.parametrize(
    ("text", "options", "losses", "note"),
    [
        ("a,b,y,size\n0,2,0,1000\n", ["--column", "weight=size", "--column", "label=y"], {"a": 0, "b": 4000}, ""),
        ("a,b,label\n1,2,1\n2,inf,1\n", [], {"a": 1, "b": 1}, "column 'b': the expert sleeps"),
        ("season,a,b,label\n1,50,52,50\n2,61,60,60\n", [], {"a": 1, "b": 4}, "'season' is left out"),
        ('a,label\n"{True: 0.75, False: 0.25}",True\n', ["--set", "task=classes"], {"a": 0.125}, ""),
        (
            "id,a,b,label\n1,1,,\n1,,3,1\n",
            ["--set", 'experts=["a","b"]', "--set", "advice_wait=1h"],
            {"a": 0, "b": 4},
            "",
        ),
    ],
)
def test_a_table_means_the_same_sent_as_replayed(embedded, tenant, tmp_path, text, options, losses, note):
    arguments = [
        write(tmp_path / "t.csv", text),
        "--tenant",
        tenant,
        "--learner",
        "adahedge",
        "--id-prefix",
        "",
        *options,
    ]
    sent = send(embedded, *arguments, "--predictions", tmp_path / "sent")
    replayed = replay(*arguments, "--predictions", tmp_path / "replayed")
    assert sent.record["rejected"] == 0 and note in sent.err and note in replayed.err
    assert record_of(embedded, tenant)["expert_losses"] == replayed.record["expert_losses"] == losses
    assert read_lines(tmp_path / "sent") == read_lines(tmp_path / "replayed")


def test_a_hub_is_sent_as_it_is_replayed_and_waits_for_its_last_truths(embedded, tenant, tmp_path):
    known = [row for row in hub_truths() if row[:2] != ("06", day(56))]
    table, labels = write(tmp_path / "hub.csv", [HUB, *hub_rows()]), write(tmp_path / "truths.csv", known)
    options = ["--labels", labels, "--learner", "auto", "--tenant", tenant, "--id-prefix", "r"]
    expected = replay(table, *options, "--predictions", tmp_path / "expected.csv").record
    assert send(embedded, table, *options, "--predictions", tmp_path / "sent.csv").record["rejected"] == 0
    assert (tmp_path / "sent.csv").read_text() == (tmp_path / "expected.csv").read_text()
    assert learned(record_of(embedded, tenant)) == learned(expected) and expected["pending"] == 2
    truth = write(tmp_path / "truth.jsonl", [{"series": "06", "target_time": day(56), "label": 408}])
    assert send(embedded, truth, "--tenant", tenant).record["labels"] == 1
    assert record_of(embedded, tenant)["pending"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("own", [0, 1])
def test_a_table_of_quantiles_gives_its_levels_only_to_tenants_that_have_none(embedded, tenant, tmp_path, own):
    names = [tenant, f"{tenant}-2"]
    assert embedded.call("PUT", f"/v1/tenants/{names[own]}", {"quantiles": [0.1, 0.9]}).status == 200
    table = write(tmp_path / "hub.csv", [["tenant", *HUB], *([name, *row] for name in names for row in hub_rows())])
    header, *known = hub_truths()
    truths = write(tmp_path / "truths.csv", [["tenant", *header], *([name, *row] for name in names for row in known)])
    assert send(embedded, table, "--labels", truths).record["rejected"] == 0
    levels = [list(record_of(embedded, name)["coverage"]) for name in names]
    assert (levels[own], levels[1 - own]) == (["0.1", "0.9"], ["0.1", "0.5", "0.9"])


def test_a_log_with_features_teaches_the_service_what_it_teaches_a_replay(embedded, tenant, tmp_path):
    rng = np.random.default_rng(1)
    rows = [[rng.choice(["fr", "de"]), rng.choice(["a", "b"]), 0.5, rng.random()] for _ in range(200)]
    table = write(tmp_path / "t.csv", [["country", "action", "propensity", "reward"], *rows])
    options = ["--tenant", tenant, "--learner", "auto", "--set", "task=choice", "--column", "feature=country"]
    options += ["--id-prefix", "r", "--delay", 3]
    expected = replay(table, *options, "--predictions", tmp_path / "expected").record
    assert send(embedded, table, *options, "--predictions", tmp_path / "sent").record["rejected"] == 0
    assert read_lines(tmp_path / "sent") == read_lines(tmp_path / "expected")
    assert learned(record_of(embedded, tenant)) == learned(expected)


def test_a_key_for_the_tables_own_tenant_is_enough(embedded, tmp_path):
    assert send(embedded, table_of(tmp_path / "t.csv", ["acme"], 5), key=ACME).record["labels"] == 5
