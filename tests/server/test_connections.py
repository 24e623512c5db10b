"""Stock clients, and clients that stall, on real sockets."""

import http.client
import json
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from unittest.mock import Mock

import httpx2
import pytest
import uvicorn
from uvicorn.server import ServerState

from scoreline.server.connection import Connection
from scoreline.settings import Settings
from tests.helpers import SCANS, client, need, post, problem_of, random_request
from tests.servers import begin_upload, connect, gauges, logged, response_on, serving, wait_for

pytestmark = pytest.mark.slow
BODY = json.dumps(SCANS).encode()
KEY = {"X-API-Key": "sesame"}
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
# An answer of some 8 MB, more than the kernel's buffers take.
LARGE_ANSWER = json.dumps({"y_true": [*range(1900)], "y_pred": [*range(1900)]}).encode()


def request(body, headers=b"", path=b"/v1/binary"):
    head = b"POST %s HTTP/1.1\r\nX-API-Key: sesame\r\n%sContent-Length: %d\r\n\r\n"
    return head % (path, headers, len(body)) + body


@pytest.fixture(scope="module")
def strict():
    with serving(api_key="sesame", max_body_bytes=15_000_000) as server:
        yield server


@pytest.fixture(scope="module")
def impatient():
    with serving(stall_timeout=1) as server:
        yield server


@pytest.mark.parametrize("rows", [4, 100_000])
@pytest.mark.parametrize("more", [[], ["-H", "Transfer-Encoding: chunked"]])
def test_curl_may_offer_http2(server, rows, more):
    need(shutil.which("curl"), "curl is not installed")
    body = random_request("binary", 0, rows=rows)
    command = ["curl", "-s", "--http2", *more, "--data-binary", "@-", f"{server.url}/v1/binary"]
    answer = subprocess.check_output(command, input=json.dumps(body).encode())
    assert json.loads(answer)["metrics"] == pytest.approx(post("/v1/binary", body)["metrics"])


@pytest.mark.parametrize("step", [1, 50, 10_000])
def test_offers_to_upgrade_are_declined_however_the_bytes_arrive(server, step):
    sent = request(BODY, UPGRADE) + b"GET /healthz HTTP/1.1\r\n" + UPGRADE + b"\r\n"
    sent += request(BODY, b"Connection: close, upgrade\r\nUpgrade: websocket\r\n")
    with connect(server) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(sent), step):
            connection.sendall(sent[start : start + step])
            time.sleep(0.0005)
        answers = connection.makefile("rb").read()
    assert (answers.count(b"HTTP/1.1 200"), answers.count(b'"n":165')) == (3, 2)


@pytest.mark.parametrize(
    ("path", "headers", "size", "status"),
    [
        ("/v1/binary", {}, 12, 401),
        ("/v1/binary?format=pdf", KEY, 12, 422),
        ("/v1/binary", KEY | {"Content-Type": "text/csv"}, 12, 415),
        ("/v1/nothing", KEY, 12, 404),
        ("/healthz", KEY, 12, 405),
        ("/v1/binary", KEY, 30, 413),
    ],
)
@pytest.mark.parametrize("chunked", [False, True])
def test_an_early_refusal_reaches_urllib(strict, path, headers, size, status, chunked):
    blocks = [bytes(10**6)] * size
    body = iter(blocks) if chunked else b"".join(blocks)
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(urllib.request.Request(strict.url + path, body, headers))
    assert (refusal.value.code, list(json.load(refusal.value))) == (status, ["detail"])


def test_a_connection_serves_on_after_an_early_refusal(strict):
    connection, statuses = http.client.HTTPConnection("127.0.0.1", strict.port), []
    for body, headers in (bytes(12_000_000), {}), (BODY, KEY):
        connection.request("POST", "/v1/binary", body, headers)
        response = connection.getresponse()
        statuses.append((response.status, response.will_close, response.read()[:1]))
    assert statuses == [(401, False, b"{"), (200, False, b"{")]


def test_a_client_that_asks_first_is_refused_without_sending_its_body(strict):
    head = b"POST /v1/binary HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9999\r\n\r\n"
    with connect(strict, head) as connection:
        response = connection.recv(4000)
    assert (response[:12], b"connection: close" in response) == (b"HTTP/1.1 401", True)


@pytest.mark.parametrize(
    "path",
    ["/", "/docs", "/openapi.json", "/v1/catalog", "/static/icon.svg", "/v1/binary?tp=1&fp=2&tn=3&fn=4"],
)
def test_head_gives_the_headers_of_get(server, path):
    with httpx2.Client(base_url=server.url, timeout=None) as http:
        head, got = http.head(path), http.get(path)
        assert (head.status_code, int(head.headers["content-length"])) == (200, len(got.content))
        assert {http.head(other).status_code for other in ("/metrics", "/healthz", "/readyz")} == {200}


def test_a_client_that_stalls_is_dropped(impatient):
    probe = b"GET /healthz HTTP/1.1\r\n\r\n"
    with (
        connect(impatient) as mute,
        connect(impatient, probe[:-2]) as stalled,
        connect(impatient, probe) as reused,
    ):
        assert response_on(reused).status_code == 200
        reused.sendall(b"\r\n")
        assert mute.makefile("rb").read() == b""
        for connection in (stalled, reused):
            assert b"SCORELINE_STALL_TIMEOUT" in connection.makefile("rb").read()
    with begin_upload(impatient, 1000, b" " * 900) as uploading:
        assert "SCORELINE_STALL_TIMEOUT" in problem_of(response_on(uploading), 408)["msg"]


def test_headers_may_not_drip_for_ever(impatient):
    with connect(impatient, b"GET /healthz HTTP/1.1\r\nX: ") as connection, pytest.raises(ConnectionError):
        wait_for(lambda: connection.sendall(b"x"))


def test_an_idle_connection_is_not_taken_for_a_stalled_one(impatient):
    with connect(impatient, request(BODY)) as connection:
        assert response_on(connection).status_code == 200
        # One that connects later has been dropped, so more than the timeout has passed.
        with connect(impatient) as mute:
            assert mute.recv(1) == b""
        connection.sendall(request(BODY))
        assert response_on(connection).status_code == 200


def test_endless_headers_are_cut_off(server):
    with connect(server, b"GET /healthz HTTP/1.1\r\nX: ") as connection, pytest.raises(ConnectionError):
        connection.sendall(b"x" * 50_000_000)


@pytest.mark.parametrize("sent", [b"\x16\x03\x01 hello", b"CONNECT / HTTP/1.1\r\n\r\n"])
def test_what_is_no_request_gets_the_error_shape(server, sent):
    with connect(server, sent) as connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
        assert problem_of(httpx2.Response(response.status, content=response.read()), 400)


def test_a_client_that_stops_reading_is_dropped_and_its_answer_is_freed(impatient):
    with connect(
        impatient, request(LARGE_ANSWER, b"X-Request-ID: unread\r\n", b"/v1/multiclass")
    ) as connection:
        logged(impatient, request_id="unread")
        with pytest.raises((ConnectionResetError, http.client.IncompleteRead)):
            response_on(connection)
    assert gauges(impatient)["held_bytes"] == 0


@pytest.mark.parametrize(("unsent", "dropped"), [([900, 800, 700], False), ([900, 800, 800], True)])
def test_a_slow_reader_is_dropped_only_if_it_takes_nothing_between_two_looks(unsent, dropped):
    loop, transport = Mock(), Mock()
    loop.time.return_value = 0
    transport.get_write_buffer_size.side_effect = unsent
    config = uvicorn.Config(client().app, log_config=None)
    connection = Connection(Settings(), config=config, server_state=ServerState(), app_state={}, _loop=loop)
    connection.transport, connection.flow = transport, Mock()
    connection.pause_writing()
    for _ in unsent[1:]:
        _, look, *arguments = loop.call_later.call_args.args
        look(*arguments)
    assert transport.abort.called == dropped
