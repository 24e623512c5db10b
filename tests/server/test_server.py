"""Access, overload, shutdown and telemetry, mostly against real servers."""

import json
import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from scoreline.operations.operation import Outcome
from scoreline.server import routes
from scoreline.server.application import create_app
from scoreline.server.logs import JsonFormatter
from scoreline.server.routes import ROUTES
from scoreline.settings import Settings, SettingsError, load_settings
from tests.helpers import SCANS, client, problem_of, random_request, send
from tests.servers import begin_upload, scoreline, serving, wait_for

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
        ("ROOT_PATH", "scoring", "like /scoring"),
        ("MAX_BYTES_IN_FLIGHT", "5", "at least SCORELINE_MAX_BODY_BYTES"),
    ],
)
def test_a_bad_setting_is_explained(monkeypatch, name, value, words):
    monkeypatch.setenv(f"SCORELINE_{name}", value)
    with pytest.raises(SettingsError, match=words):
        load_settings()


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
    http = TestClient(create_app(settings))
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
def test_a_full_server_sheds_load_and_still_answers_probes_and_small_reports(monkeypatch, settings, words):
    started, release, read_json = threading.Event(), threading.Event(), routes.read_json

    def stuck(body, limits):
        if b"bootstrap" in body and limits.max_work == Settings().max_work:
            started.set()
            release.wait(30)
        return read_json(body, limits)

    monkeypatch.setattr(routes, "read_json", stuck)
    heavy = SCANS | {"bootstrap": 10_000}
    with TestClient(create_app(Settings(max_concurrent=1, **settings))) as http, ThreadPoolExecutor() as pool:
        first = pool.submit(http.post, "/v1/binary", json=heavy)
        assert started.wait(30)
        shed = http.post("/v1/binary", json=heavy)
        assert (words in problem_of(shed, 503)["msg"], shed.headers["retry-after"]) == (True, "1")
        assert [http.get("/readyz").status_code, http.post("/v1/binary", json=SCANS).status_code] == [
            200,
            200,
        ]
        release.set()
        assert [first.result().status_code, http.post("/v1/binary", json=heavy).status_code] == [200, 200]


def test_a_stalled_upload_holds_its_bytes_until_it_gets_a_408():
    with serving(stall_timeout=2, max_body_bytes=1000, max_bytes_in_flight=1000) as server:

        def ask():
            return httpx2.post(f"{server.url}/v1/binary", content=BODY.ljust(500))

        with begin_upload(server, 1000, b" " * 900) as stalled:
            assert "MAX_BYTES_IN_FLIGHT" in problem_of(ask(), 503)["msg"]
            answer = stalled.makefile("rb").read()
        assert (answer.startswith(b"HTTP/1.1 408"), b"SCORELINE_STALL_TIMEOUT" in answer) == (True, True)
        assert ask().status_code == 200


def test_under_overload_every_answer_is_right_or_a_503():
    bodies = [
        json.dumps(random_request("binary", seed, rows=20_000) | {"bootstrap": 20}) for seed in range(4)
    ]
    expected = [send("/v1/binary", body).json()["metrics"] for body in bodies]
    with (
        serving(max_queue=2) as server,
        httpx2.Client(base_url=server.url, timeout=60) as http,
        ThreadPoolExecutor(12) as pool,
    ):
        responses = list(pool.map(lambda i: http.post("/v1/binary", content=bodies[i % 4]), range(120)))
    assert {response.status_code for response in responses} == {200, 503}
    for index, response in enumerate(responses):
        assert response.status_code == 503 or response.json()["metrics"] == pytest.approx(expected[index % 4])


def test_telemetry_adds_up_across_workers_and_holds_no_request_data():
    with serving("--workers", "2") as server:
        wait_for(lambda: server.log.read_text().count("startup complete") == 2)
        secret = {"y_true": ["secret 日本", "x"], "y_pred": ["x", "x"], "pos_label": "x"}
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: httpx2.post(f"{server.url}/v1/binary", json=secret), range(40)))
        httpx2.get(f"{server.url}/secret?secret")
        httpx2.post(
            f"{server.url}/v1/binary/file?y_true=secret",
            content="secret",
            headers={"X-Request-ID": "secret\\"},
        )
        traced = httpx2.post(
            f"{server.url}/v1/multiclass?format=svg",
            json=secret | {"pos_label": None},
            headers={"X-Request-ID": "r-1"},
        )
        wait_for(lambda: server.log.read_text().count('"message":"request"') == 43)
        exposition, log = httpx2.get(f"{server.url}/metrics").text, server.log.read_text()
    samples = [sample for family in text_string_to_metric_families(exposition) for sample in family.samples]
    counted = {
        sample.labels["route"]: sample.value
        for sample in samples
        if sample.name == "scoreline_requests_total"
    }
    assert (counted["/v1/binary"], counted["other"]) == (40, 1)
    assert "secret" not in exposition + log
    assert traced.headers["x-request-id"] == "r-1"
    assert [
        line["route"] for line in map(json.loads, log.splitlines()) if line.get("request_id") == "r-1"
    ] == ["/v1/multiclass"]
