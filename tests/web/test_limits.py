"""A keyless server on loopback: other sites' pages, and input past the limits."""

import gzip
import json
import socket

import psutil
import pytest

from tests.support.server import Server
from tests.support.services import question


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = '[defaults]\nlearner = "adahedge"\n[http]\nread_timeout = 2'
    with Server(tmp_path_factory.mktemp("keyless"), config=config) as server:
        assert server.call("POST", "/v1/questions", question("acme", 1)).status == 200
        yield server


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example", "Content-Type": "text/plain"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Referer": "http://127.0.0.1:{port}.other.example/"},
        {"Host": "other.example:{port}", "Origin": "http://other.example:{port}", "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost.other.example"},
        {"Host": "0.0.0.0:{port}"},
    ],
    ids=str,
)
def test_another_origin_can_neither_read_nor_write(server, headers):
    headers = {name: value.format(port=server.port) for name, value in headers.items()}
    for method, path, body in [
        ("GET", "/v1/tenants", None),
        ("GET", "/metrics", None),
        ("OPTIONS", "/v1/tenants/acme", None),
        ("POST", "/v1/tenants/acme/reset", None),
        ("POST", "/v1/questions", question("acme", 2)),
    ]:
        answer = server.call(method, path, body, headers)
        assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (403, None)
    assert server.call("GET", "/v1/tenants/acme").body["pending"] == 1


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Type": "application/x-www-form-urlencoded"},  # as curl -d sends it
        {"Host": "localhost:9", "Origin": "http://localhost:9", "Sec-Fetch-Site": "same-origin"},
        {"Host": "[::1]:9", "Referer": "http://[::1]:9/"},
    ],
    ids=str,
)
def test_curl_and_the_dashboard_get_through(server, headers):
    assert server.call("POST", "/v1/questions", question("other", 1), headers).status == 200


def peak_memory(server):
    with open(f"/proc/{server.process.pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def nested(depth):
    return b"[" * depth + b"]" * depth


def many(member, size):
    return b"[%b%b]" % ((member + b",") * (size // (len(member) + 1)), member)


EXCESSES = {
    "a large list": ("POST", "questions", lambda: b" " * 30_000_000 + b"[]", 413),
    "a large event": ("POST", "questions", lambda: b'{"tenant":"t","id":"%b"}' % (b"x" * 2_000_000), 413),
    "millions of events": ("POST", "labels", lambda: many(b"0", 7_900_000), 413),
    "millions of NaNs": ("POST", "labels", lambda: many(b"NaN", 7_900_000), 413),
    "a deep list": ("POST", "questions", lambda: nested(1_000_000), 400),
    "deep advice": ("POST", "questions", lambda: b'{"tenant":"t","id":1,"advice":{"a":%b}}' % nested(100_000), 400),
    "wide advice": (
        "POST",
        "questions",
        lambda: b'{"tenant":"t","id":1,"advice":{"a":%b}}' % many(b"[]", 990_000),
        422,
    ),
    "many experts": ("POST", "questions", lambda: question("t", 1, **dict.fromkeys(map(str, range(5000)), 0)), 422),
    "a wide id": ("POST", "labels", lambda: b'[{"tenant":"t","id":%b}]' % many(b"[]", 7_900_000), 200),
    "deep settings": ("PUT", "tenants/t", lambda: b'{"prior":%b}' % nested(1_000_000), 400),
    "wide settings": ("PUT", "tenants/t", lambda: b'{"eta":%b}' % many(b"[]", 15_000_000), 422),
    "long settings": ("PUT", "tenants/t", lambda: b'{"eta":%b}' % many(b"0", 15_000_000), 422),
    "a wide control event": ("POST", "control", lambda: b'{"x":%b}' % many(b"{}", 15_000_000), 422),
    "many resets": ("POST", "events", lambda: [{"tenant": "acme", "action": "reset"}] * 101, 413),
    "a large import": ("POST", "tenants/t/import", lambda: b'{"state":"%b"}' % (b"A" * 17_000_000), 413),
}


@pytest.mark.skipif(not psutil.LINUX, reason="reads the peak of memory from /proc")
@pytest.mark.parametrize("name", EXCESSES)
def test_excess_is_refused_in_little_memory(server, name):
    method, path, body, status = EXCESSES[name]
    before = psutil.Process(server.process.pid).memory_info().rss
    answer = server.call(method, f"/v1/{path}", body())
    assert answer.status == status
    assert "reason" in (answer.body[0] if status == 200 else answer.body)
    assert peak_memory(server) < before + 250e6
    assert server.call("GET", "/v1/tenants/t").status == 404


def test_a_compressed_body_is_not_unpacked(server):
    answer = server.call("POST", "/v1/labels", gzip.compress(bytes(10**7)), {"Content-Encoding": "gzip"})
    assert (answer.status, answer.body["reason"]) == (415, "unsupported_encoding")


def status_of(server, head, body=b""):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(b"POST /v1/questions HTTP/1.1\r\nHost: localhost\r\n%b\r\n\r\n%b" % (head, body))
        return int(connection.recv(12)[-3:])


def chunked(*chunks):
    return b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)


def test_a_body_is_refused_before_it_ends(server):
    assert status_of(server, b"Content-Length: 10000000000") == 413
    assert status_of(server, b"Transfer-Encoding: chunked", chunked(*[b" " * 100_000] * 81)) == 413
    assert status_of(server, b"Content-Length: 100", b"{") == 408


def test_a_chunked_body_is_read_whole(server):
    event = json.dumps(question("chunks", 1)).encode()
    assert status_of(server, b"Transfer-Encoding: chunked", chunked(event[:9], b" " * 200_000, event[9:], b"")) == 200
