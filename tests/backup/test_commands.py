"""`hedgerow backup` and `hedgerow restore`, against real services in both modes."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from benchmarks.move import move
from hedgerow.cli import main
from hedgerow.client import Client
from hedgerow.engine.backup import file
from tests.support.deployment import Deployment, until
from tests.support.server import Server
from tests.support.services import ACME, ADMIN, VIEWER, label, question
from tests.support.services import embedded as embedded
from tests.support.services import service as service
from tests.support.services import tenant as tenant
from tests.support.services import worker as worker

pytestmark = pytest.mark.slow


def run(service, *arguments, key=ADMIN, status=0):
    arguments = [*map(str, arguments), "--url", getattr(service, "url", service)]
    result = CliRunner().invoke(main, arguments, env={"HEDGEROW_API_KEY": key}, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_a_mistaken_reset_is_undone(service, tenant, tmp_path):
    names, path = [f"{tenant}-{number}" for number in range(8)], tmp_path / "all.backup"
    asked = service.call("POST", "/v1/questions", [question(name, id) for name in names for id in (1, 2)]).body
    service.call("POST", "/v1/labels", [label(name, 1) for name in names])
    before = service.call("GET", f"/v1/tenants/{names[0]}").body
    assert json.loads(run(service, "backup", path, "--json", key=VIEWER))["pending"] >= 8
    assert path.stat().st_mode & 0o777 == 0o600 and "is whole" in run(service, "restore", path, "--check")
    service.call("POST", "/v1/control", [{"tenant": name, "action": "reset"} for name in names])
    assert "--force" in run(service, "restore", path, status=1)
    assert "label_timeout" in run(service, "restore", path, "--force", "--label-timeout", "soon", status=1)
    assert service.call("GET", f"/v1/tenants/{names[0]}").body["rounds"] == 0
    assert "8 tenants with 8 pending" in run(service, "restore", path, "--force", "--tenant", f"{tenant}*")
    assert service.call("GET", f"/v1/tenants/{names[0]}").body == before
    assert service.call("GET", f"/v1/tenants?prefix={tenant}&sort=rounds").body["total"] == 8
    assert service.call("POST", "/v1/questions", [question(name, id) for name in names for id in (1, 2)]).body == asked
    assert {it["status"] for it in service.call("POST", "/v1/labels", [label(name, 2) for name in names]).body} == {
        "applied"
    }
    run(service, "restore", path, "--force", "--tenant", names[0], "--label-timeout", "172800")
    until(
        lambda: service.call("GET", f"/v1/tenants/{names[0]}/settings").body["label_timeout"] == 172800, "the timeout"
    )


def test_both_need_an_admin_key_and_only_a_backup_takes_a_read_only_one(embedded):
    backup = embedded.call("GET", "/v1/backup").body
    for key, statuses in (("", [401, 401]), (ACME, [403, 403]), (VIEWER, [200, 403])):
        calls = ("GET", "/v1/backup"), ("POST", "/v1/restore?force=true", backup)
        assert [embedded.call(*call, key=key).status for call in calls] == statuses


def test_the_service_checks_the_file_itself(embedded, tenant):
    embedded.call("POST", "/v1/questions", question(tenant, 1))
    backup = embedded.call("GET", "/v1/backup").body
    embedded.call("POST", "/v1/labels", label(tenant, 1))
    answer = embedded.call("POST", "/v1/restore?force=true", backup[:-9])
    assert (answer.status, answer.body["reason"]) == (422, "invalid_state")
    assert embedded.call("GET", f"/v1/tenants/{tenant}").body["rounds"] == 1


@pytest.mark.parametrize("fault", ["cut short", "not finished: a shard moved", "admin key"])
def test_a_failed_backup_leaves_the_good_file(embedded, tmp_path, fault):
    run(embedded, "backup", path := tmp_path / "good.backup")
    good, encoder = path.read_bytes(), file.Encoder()
    failed = encoder.header(file.Header("id", 0, "1", 2, 1)) + encoder.frame(file.FAILURE, b"a shard moved")

    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}" if self.path == "/healthz" else good[:-5] if fault == "cut short" else failed)

    with HTTPServer(("127.0.0.1", 0), Failing) as failing:
        threading.Thread(target=failing.serve_forever, args=[0.01], daemon=True).start()
        url = embedded.url if fault == "admin key" else f"http://127.0.0.1:{failing.server_port}"
        assert fault in run(url, "backup", path, key=ACME, status=1)
        failing.shutdown()
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == good


def test_a_restore_that_is_killed_can_be_run_again(tmp_path):
    path, ids = tmp_path / "all.backup", range(40_000)
    with Server(tmp_path / "old") as old, Client(old.url) as client:
        client.ask_many(question(f"t{id % 50}", id, a=id % 7, b=1) for id in ids)
        client.backup(path)
    with Server(tmp_path / "new") as new, Client(new.url) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.restore_backup, path)
        until(lambda: first.done() or new.call("GET", "/v1/tenants/t0").status == 200, "the restore", pause=0)
        new.kill()
        first.exception()
        new.start()
        if "quarantined" in str(new.call("GET", "/v1/tenants/t0").body):  # unless the kill came too late
            assert "restore of the tenant" in run(new, "backup", path, status=1)
            with pytest.raises(IncompleteRead):
                new.call("GET", "/v1/backup")
        again = client.restore_backup(path)
        assert again.tenants + again.kept == 50
        assert {it.status for it in client.label_many(label(f"t{id % 50}", id) for id in ids)} == {"applied"}


def test_a_move_loses_no_event_and_answers_none_twice(broker, tmp_path):
    """The steps of backups.md, while another team's topic is written throughout, and our own has a backlog."""
    path, sent, done = tmp_path / "final.backup", [], threading.Event()
    merging = '[tenants.merged]\nexperts = ["a", "b"]\nadvice_wait = "2s"\n'

    def restart(site, worker, settings):
        worker.stop()
        site.configure(settings, partitions=2 if site is old else 3)
        worker.start().ready()

    def produce():
        while not done.wait(0.01):
            old.send("scores", question(f"t{len(sent) % 20}", len(sent)), key=None)
            sent.append(str(len(sent)))

    with Deployment(broker, tmp_path / "old") as old, Deployment(broker, tmp_path / "new") as new:
        scores = f'[[kafka.inputs]]\ntopic = "{old.topic("scores")}"\nkind = "questions"\n'
        scores += 'fields = { tenant = "tenant", id = "id", "advice.a" = "advice.a" }\n'
        old.create("scores")
        old.configure(merging + scores, partitions=2)
        new.configure(partitions=3)
        first, second, producer = old.worker().start(), new.worker().start(), threading.Thread(target=produce)
        producer.start()
        try:
            first.ready()
            until(lambda: old.read("predictions"), "the first predictions")
            restart(old, first, merging)
            for id in range(2000):
                old.send("questions", question("merged", f"m{id}", a=1), partition=id % 2)
            old.flush()
            run(first, "backup", path, "--final")
            first.stop()
            run(second.ready(), "restore", path)
            restart(new, second, scores + f'start = {{ group = "{old.prefix}" }}\n')
        finally:
            done.set()
            producer.join()
        old.flush()
        ids = sorted([*sent, *(f"m{id}" for id in range(2000))])
        until(lambda: sum(it["questions"] for it in new.latest().values()) >= len(ids), "the questions")
        answers = old.read("predictions") + new.read("predictions")
        assert sorted(it["id"] for it in answers) == ids and new.read("predictions")
        with Client(second.url) as client:
            assert {it.status for it in client.label_many(label(it["tenant"], it["id"]) for it in answers)} == {
                "applied"
            }
            assert sum(record.duplicates for record in client.tenants()) == 0


def test_pending_questions_go_from_embedded_mode_to_4_shards_and_then_to_12(broker, tmp_path):
    lines, _ = move(broker, tmp_path, pending=10_000, tenants=100)
    assert [line[0] for line in lines][-1] == "restore into 12 shards"
