"""Stock clients, and clients that stall, on real sockets."""

import http.client
import json
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import suppress

import httpx2
import pytest

from tests.helpers import SCANS, need, post, problem_of, random_request
from tests.servers import connect, serving, wait_for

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
    with serving(api_key="sesame", stall_timeout=1, max_body_bytes=15_000_000) as server:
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
    with httpx2.Client(base_url=server.url) as http:
        head, got = http.head(path), http.get(path)
        assert (head.status_code, int(head.headers["content-length"])) == (200, len(got.content))
        assert {http.head(other).status_code for other in ("/metrics", "/healthz", "/readyz")} == {200}


def test_a_client_that_stalls_before_its_body_is_dropped(strict):
    probe = b"GET /healthz HTTP/1.1\r\n\r\n"
    with connect(strict) as mute, connect(strict, probe[:-2]) as stalled, connect(strict, probe) as reused:
        assert b"200 OK" in reused.recv(4000)
        reused.sendall(b"\r\n")
        assert mute.makefile("rb").read() == b""
        for connection in (stalled, reused):
            assert b"SCORELINE_STALL_TIMEOUT" in connection.makefile("rb").read()


def test_headers_may_not_drip_for_ever(strict):
    with connect(strict, b"GET /healthz HTTP/1.1\r\nX: ") as connection, pytest.raises(ConnectionError):
        wait_for(lambda: connection.sendall(b"x"), 20)


def test_an_idle_connection_is_not_taken_for_a_stalled_one(strict):
    with connect(strict, request(BODY)[:20]) as connection:
        time.sleep(0.1)
        connection.sendall(request(BODY)[20:])
        time.sleep(1.5)
        connection.sendall(request(BODY, b"Connection: close\r\n"))
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200") == 2


def test_endless_headers_are_cut_off(server):
    with connect(server, b"GET /healthz HTTP/1.1\r\nX: ") as connection, pytest.raises(ConnectionError):
        connection.sendall(b"x" * 50_000_000)


@pytest.mark.parametrize("sent", [b"\x16\x03\x01 hello", b"CONNECT / HTTP/1.1\r\n\r\n"])
def test_what_is_no_request_gets_the_error_shape(server, sent):
    with connect(server, sent) as connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
        assert problem_of(httpx2.Response(response.status, content=response.read()), 400)


def test_a_client_that_stops_reading_is_dropped_and_a_slow_one_is_not(strict):
    def received(pauses):
        with connect(strict) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
            connection.sendall(request(LARGE_ANSWER, b"Connection: close\r\n", b"/v1/multiclass"))
            response, size = http.client.HTTPResponse(connection), 0
            response.begin()
            announced = response.length
            with suppress(ConnectionResetError):
                while block := response.read(2_000_000):
                    size += len(block)
                    time.sleep(next(pauses, 0))
            return size / announced

    assert received(iter([3])) < 1
    assert received(iter([0.4] * 4)) == 1
