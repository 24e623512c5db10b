"""Access, overload, shutdown and telemetry, mostly against real servers."""

import json
import logging
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2
import pytest

from scoreline.operations.operation import Outcome
from scoreline.server.routes import ROUTES
from scoreline.server.telemetry import JsonFormatter
from scoreline.settings import Settings, SettingsError, load_settings
from tests.helpers import SCANS, InProcessWorker, client, new_client, problem_of, random_request, send
from tests.servers import (
    LARGE,
    PATIENCE,
    begin_upload,
    gauges,
    logged,
    post_raw,
    samples_of,
    scoreline,
    serving,
    wait_for,
    workers_of,
)

BODY = json.dumps(SCANS).encode()


def test_the_key_guards_every_route_that_computes_and_no_other():
    guarded = client(api_key="sesame")
    for route in ROUTES:
        for headers in ({}, {"Authorization": "Bearer sesam"}, {"X-API-Key": b"s\xe9same"}):
            assert (
                problem_of(guarded.request(route.method, route.path, headers=headers), 401)["type"]
                == "unauthorized"
            )
    for headers in ({"Authorization": "bearer sesame"}, {"X-API-Key": "sesame"}):
        assert guarded.post("/v1/binary", content=BODY, headers=headers).status_code == 200
    assert {
        guarded.get(path).status_code for path in ("/", "/docs", "/healthz", "/readyz", "/v1/catalog")
    } == {200}


def test_cors_is_opt_in():
    def allowed(origin, **settings):
        headers = {
            "Origin": origin,
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "x-api-key",
        }
        return (
            client(**settings)
            .options("/v1/binary", headers=headers)
            .headers.get("access-control-allow-origin")
        )

    assert allowed("https://a.example") is None
    assert (
        allowed("https://a.example", cors_origins="https://a.example, https://b.example")
        == "https://a.example"
    )
    assert allowed("https://c.example", cors_origins="https://a.example") is None
    preflight = {"Origin": "https://c.example", "Access-Control-Request-Method": "POST"}
    refusal = client(cors_origins="https://a.example").options("/v1/binary", headers=preflight)
    assert "SCORELINE_CORS_ORIGINS" in problem_of(refusal, 400)["msg"]


def test_only_a_preflight_is_answered_as_one():
    server, asking = client(cors_origins="https://a.example"), {"Access-Control-Request-Method": "POST"}
    preflight = asking | {"Origin": "https://a.example"}
    allowed = server.options("/v1/binary", headers=preflight).headers["access-control-allow-headers"]
    assert {"Accept", "Content-Type", "X-API-Key"} <= set(allowed.split(", "))
    assert server.put("/v1/binary", headers=preflight).status_code == 405
    assert server.get("/nowhere", headers=preflight).status_code == 404
    assert server.options("/v1/binary", headers=asking).status_code == 405


@pytest.mark.parametrize(
    ("origins", "allowed"),
    [("https://a.example", "https://a.example"), ("*", "*"), ("https://b.example", None)],
)
@pytest.mark.parametrize("body", [BODY, b"{"])
def test_only_a_listed_origin_may_read_an_answer_or_an_error(origins, allowed, body):
    response = client(cors_origins=origins).post(
        "/v1/binary", content=body, headers={"Origin": "https://a.example"}
    )
    assert (response.headers.get("access-control-allow-origin"), response.headers["vary"]) == (
        allowed,
        "Origin",
    )
    assert ("X-Request-ID" in response.headers.get("access-control-expose-headers", "")) == bool(allowed)


@pytest.mark.parametrize("prefix", ["", "/tools/scoreline"])
def test_a_path_prefix_works_whether_or_not_a_proxy_strips_it(prefix):
    behind = client(root_path="/tools/scoreline/")
    assert behind.post(f"{prefix}/v1/binary", content=BODY).json()["n"] == 165
    assert {behind.get(prefix + path).status_code for path in ("", "/", "/docs", "/static/page.js")} == {200}
    assert behind.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": "/tools/scoreline"}]


def test_defaults_are_private():
    assert Settings().host == "127.0.0.1"
    policy = client().get("/").headers["content-security-policy"]
    assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("MAX_ROWS", "lots", "SCORELINE_MAX_ROWS"),
        ("MAX_ROW", "5", "Did you mean SCORELINE_MAX_ROWS"),
        ("API_KEY", "", "SCORELINE_API_KEY: It is empty"),
        ("API_KEY", "\n", "SCORELINE_API_KEY: It is empty"),
        ("API_KEY", "a\nb", "SCORELINE_API_KEY: It holds a line break"),
        (
            "MAX_BODY_BYTES",
            "1,5GB",
            "SCORELINE_MAX_BODY_BYTES: Write a number of bytes, or a size like 512MiB",
        ),
        ("MAX_MEMORY_BYTES", "512m", "like 512MiB"),
        ("MAX_MEMORY_BYTES", "0MiB", "greater than 0"),
        ("ROOT_PATH", "scoring", "like /scoring"),
        ("MAX_BYTES_IN_FLIGHT", "5", "at least SCORELINE_MAX_BODY_BYTES"),
    ],
)
def test_a_bad_setting_is_explained(monkeypatch, name, value, words):
    monkeypatch.setenv(f"SCORELINE_{name}", value)
    with pytest.raises(SettingsError, match=words):
        load_settings()


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("1000", 1000),
        ("512MiB", 536_870_912),
        ("1.5 GiB\n", 1_610_612_736),
        ("2GB", 2 * 10**9),
        ("64kb", 64_000),
    ],
)
def test_a_size_may_have_a_unit(monkeypatch, text, size):
    names = [name for name in Settings.model_fields if "bytes" in name]
    for name in names:
        monkeypatch.setenv(f"SCORELINE_{name.upper()}", text)
    assert [getattr(load_settings(), name) for name in names] == [size] * 5


@pytest.mark.parametrize("name", ["page.js", "swagger-ui-bundle.js", "page.css", "icon.svg", "example.csv"])
def test_media_types_do_not_depend_on_the_machine(monkeypatch, name):
    monkeypatch.setattr("mimetypes.guess_type", lambda *arguments: ("text/plain", None))
    expected = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml", "csv": "text/csv"}
    found = client().get(f"/static/{name}").headers["content-type"]
    assert found.partition(";")[0] == expected[name.rpartition(".")[2]]


@pytest.mark.slow
def test_a_bad_setting_stops_start_up():
    result = scoreline("serve", env=os.environ | {"SCORELINE_MAX_ROWS": "lots"}, text=True)
    assert (result.returncode, "MAX_ROWS" in result.stderr, "Traceback" in result.stderr) == (2, True, False)


@pytest.mark.parametrize("service", ["", "_A", "_API", "_WORKER", "_MAX_ROWS"])
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_the_variables_that_kubernetes_adds_for_a_service_are_no_settings(monkeypatch, service, protocol):
    defaults, link, port = Settings(), f"{protocol}://10.96.0.7:80", f"PORT_80_{protocol.upper()}"
    for name, value in {
        "PORT": link,
        port: link,
        f"{port}_PROTO": protocol,
        f"{port}_PORT": "80",
        f"{port}_ADDR": "10.96.0.7",
        "SERVICE_HOST": "10.96.0.7",
        "SERVICE_PORT": "80",
        "SERVICE_PORT_HTTP": "80",
    }.items():
        monkeypatch.setenv(f"SCORELINE{service}_{name}", value)
    assert load_settings() == defaults


@pytest.mark.parametrize("end", ["\n", "\r\n", " "])
def test_settings_may_come_from_files_that_end_with_a_newline(monkeypatch, end):
    for name, value in {"API_KEY": "sesame", "ROOT_PATH": "/a", "LOG_LEVEL": "ERROR", "HOST": "::1"}.items():
        monkeypatch.setenv(f"SCORELINE_{name}", value + end)
    settings = load_settings()
    assert (settings.root_path, settings.log_level, settings.host) == ("/a", "error", "::1")
    http = new_client(settings)
    statuses = [http.post("/v1/binary", content=BODY, headers={"X-API-Key": key}) for key in ("sesame", "")]
    assert [response.status_code for response in statuses] == [200, 401]


def test_a_fault_is_a_500_in_the_error_shape_and_its_text_is_not_logged(monkeypatch, caplog):
    monkeypatch.setattr(Outcome, "write", lambda outcome, format_name: {}["pri" + "vate"])
    with caplog.at_level(logging.ERROR):
        assert problem_of(send("/v1/binary", SCANS), 500)["type"] == "internal_error"
    line = JsonFormatter().format(caplog.records[0])
    assert ("KeyError" in line, "private" in line) == (True, False)


@pytest.mark.parametrize(
    ("settings", "words"), [({"max_queue": 0}, "MAX_QUEUE"), ({"queue_timeout": 0.05}, "MAX_CONCURRENT")]
)
def test_a_full_server_sheds_load_and_still_answers_probes_and_small_reports(settings, words):
    started, release = threading.Event(), threading.Event()

    class Stuck(InProcessWorker):
        def compute(self, *arguments):
            started.set()
            release.wait(PATIENCE)
            return super().compute(*arguments)

    heavy = SCANS | {"bootstrap": 100}
    with new_client(Settings(max_concurrent=1, **settings), Stuck) as http, ThreadPoolExecutor() as pool:
        first = pool.submit(http.post, "/v1/binary", json=heavy)
        assert started.wait(PATIENCE)
        shed = http.post("/v1/binary", json=heavy)
        assert (words in problem_of(shed, 503)["msg"], shed.headers["retry-after"]) == (True, "1")
        assert [http.get("/readyz").status_code, http.post("/v1/binary", json=SCANS).status_code] == [
            200,
            200,
        ]
        release.set()
        assert [first.result().status_code, http.post("/v1/binary", json=heavy).status_code] == [200, 200]


@pytest.mark.slow
def test_an_upload_holds_its_bytes_until_it_ends():
    with serving(max_body_bytes=1000, max_bytes_in_flight=1000) as server:

        def ask():
            return httpx2.post(f"{server.url}/v1/binary", content=BODY.ljust(500), timeout=None)

        with begin_upload(server, 1000, b" " * 900):
            wait_for(lambda: gauges(server)["held_bytes"] == 900)
            assert "MAX_BYTES_IN_FLIGHT" in problem_of(ask(), 503)["msg"]
        assert logged(server, status=499)["error_type"] == "disconnected"
        assert ask().status_code == 200


@pytest.mark.slow
def test_under_overload_every_answer_is_right_or_a_503():
    bodies = [
        json.dumps(random_request("binary", seed, rows=20_000) | {"bootstrap": 20}) for seed in range(4)
    ]
    expected = [send("/v1/binary", body).json()["metrics"] for body in bodies]
    with (
        serving(max_queue=2) as server,
        httpx2.Client(base_url=server.url, timeout=None) as http,
        ThreadPoolExecutor(12) as pool,
    ):
        responses = list(pool.map(lambda i: http.post("/v1/binary", content=bodies[i % 4]), range(120)))
        # Both workers are taken, and so are both places in the queue.
        connections = [post_raw(server) for _ in range(4)]
        wait_for(lambda: gauges(server)["queued_requests"] == 2)
        assert "MAX_QUEUE" in problem_of(http.post("/v1/binary", content=LARGE), 503)["msg"]
        for connection in connections:
            connection.close()
    assert {response.status_code for response in responses} - {503} == {200}
    for index, response in enumerate(responses):
        assert response.status_code == 503 or response.json()["metrics"] == pytest.approx(expected[index % 4])


def test_the_log_line_of_a_refused_request_has_the_type_of_its_error(caplog):
    with caplog.at_level(logging.INFO, "scoreline"):
        responses = [
            send("/v1/binary", SCANS),
            send("/v1/binary", SCANS | {"y_pred": [1]}),
            send("/v1/binary/file", b"y_true,y_pred\n1,1\n0,1\n", max_rows=1),
            send("/v1/binary", SCANS, api_key="sesame"),
            send("/v1/nothing", SCANS),
        ]
    lines = [json.loads(JsonFormatter().format(each)) for each in caplog.records if each.name == "scoreline"]
    assert [line["status"] for line in lines] == [response.status_code for response in responses]
    types = [line.get("error_type") for line in lines]
    assert types == [None, "length_mismatch", "limit_exceeded", "unauthorized", "not_found"]


def test_every_route_is_counted_under_its_own_pattern():
    http = new_client(Settings())
    paths = [route.path for route in http.app.routes]
    for path in paths:
        http.put(path)
    exposition = http.get("/metrics").text
    for path in paths:
        assert f'scoreline_requests_total{{method="other",route="{path}",status="405"}} 1.0' in exposition
        assert f'scoreline_request_duration_seconds_bucket{{le="+Inf",route="{path}"}} 1.0' in exposition


@pytest.mark.slow
def test_telemetry_adds_up_across_processes_and_holds_no_request_data(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with serving("--workers", "2", max_memory_bytes="1GiB") as server:
        wait_for(lambda: server.log.read_text().count("startup complete") == 2 == len(workers_of(server)))
        # As a cleaner of temporary files might.
        shutil.rmtree(tmp_path)
        post = partial(httpx2.post, timeout=None)
        secret = json.dumps({"y_true": ["secret 日本", "x"], "y_pred": ["x", "x"]})
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: post(f"{server.url}/v1/multiclass", content=secret), range(40)))
        post(f"{server.url}/secret?secret")
        post(
            f"{server.url}/v1/binary/file?y_true=secret",
            content="secret",
            headers={"X-Request-ID": "secret\\"},
        )
        traced = post(
            f"{server.url}/v1/multiclass?format=svg", content=secret, headers={"X-Request-ID": "r-1"}
        )
        wait_for(lambda: server.log.read_text().count('"message":"request"') == 43)
        samples, found, log = samples_of(server), gauges(server), server.log.read_text()
        assert logged(server, request_id="r-1")["route"] == "/v1/multiclass"
    counted = {(each.name, each.labels.get("route")): each.value for each in samples}
    assert counted["scoreline_requests_total", "/v1/multiclass"] == 41
    assert counted["scoreline_request_duration_seconds_count", "/v1/multiclass"] == 41
    assert counted["scoreline_request_bytes_total", "/v1/multiclass"] == 41 * len(secret)
    assert counted["scoreline_requests_total", "other"] == 1
    assert (found["memory_limit_bytes"], 10**8 < found["memory_bytes"] < 10**9) == (2**30, True)
    assert "secret" not in str(samples) + log
    assert traced.headers["x-request-id"] == "r-1"
