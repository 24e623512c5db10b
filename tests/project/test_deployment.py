"""The nginx configuration on real nginx, and the installed package."""

import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
import yaml

from scoreline.settings import Settings
from tests.helpers import ROOT, need, problem_of, random_request, send
from tests.servers import PATIENCE, answers, free_port, running, serving, wait_for

NGINX = (ROOT / "deploy/nginx.conf").read_text()


def test_compose_and_nginx_agree_with_the_settings():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert [name for name, service in services.items() if "profiles" not in service] == ["scoreline"]
    assert re.findall(r"server (\S+):8000", NGINX) == list(services["nginx"]["depends_on"])
    assert f"client_max_body_size {Settings().max_body_bytes // 2**20}m;" in NGINX
    assert f"client_body_timeout {Settings().stall_timeout:g}s;" in NGINX
    service = services["scoreline"]
    assert (
        int(service["stop_grace_period"].rstrip("s")) > Settings().drain_seconds + Settings().shutdown_timeout
    )
    # The image fixes the address and the port.
    passed = {name.removeprefix("SCORELINE_").lower() for name in service["environment"]}
    assert passed == set(Settings.model_fields) - {"host", "port"}
    assert all(
        each["mem_limit"] and each["cpus"] and "size=" in each["tmpfs"][0] for each in services.values()
    )


@pytest.mark.slow
def test_nginx_loses_no_request_when_a_replica_is_killed():
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    need(nginx, "nginx is not installed")
    body, port = json.dumps(random_request("binary", 0, rows=20_000)), free_port()
    expected, url = send("/v1/binary", body).json()["confusion_matrix"], f"http://127.0.0.1:{port}"
    with serving() as first, serving() as second, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Started as root, nginx works as another user.
        folder.chmod(0o755)
        configuration = NGINX
        for old, new in {
            "/tmp/": f"{folder}/",
            "/dev/stdout": f"{folder}/access.log",
            "replica-1:8000": f"127.0.0.1:{first.port}",
            "replica-2:8000": f"127.0.0.1:{second.port}",
            "listen 8080": f"listen 127.0.0.1:{port}",
        }.items():
            configuration = configuration.replace(old, new)
        (folder / "nginx.conf").write_text(configuration)
        with (
            running([nginx, "-c", folder / "nginx.conf", "-g", "daemon off;"]),
            httpx2.Client(timeout=None) as http,
        ):
            wait_for(lambda: answers(f"{url}/readyz"))

            def ask(number):
                if number == 100:
                    first.process.kill()
                return http.post(f"{url}/v1/binary", content=body).json().get("confusion_matrix")

            with ThreadPoolExecutor(8) as pool:
                assert list(pool.map(ask, range(300))) == [expected] * 300
            assert "/v1/binary" in first.log.read_text()
            assert "502, 200" in (folder / "access.log").read_text()
            with socket.create_connection(("127.0.0.1", port), timeout=PATIENCE) as connection:
                connection.sendall(
                    b"POST /v1/binary HTTP/1.1\r\nHost: x\r\nContent-Length: 268435457\r\n\r\n"
                )
                assert b"SCORELINE_MAX_BODY_BYTES" in connection.recv(4000)
            second.process.kill()
            assert problem_of(http.post(f"{url}/v1/binary", content=body), 503)["type"] == "overloaded"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(source, tmp_path, monkeypatch):
    """With its own dependencies alone, so a missing one shows."""

    def uv(*arguments):
        subprocess.run(
            [sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True, cwd=tmp_path
        )

    if source == "wheel":
        uv("build", "--out-dir", tmp_path, ROOT)
        (target,) = tmp_path.glob("*.whl")
    else:
        need((ROOT / ".git").exists(), "this is not a git checkout")
        target = f"git+{ROOT.as_uri()}"
    uv("venv", "--python", sys.executable, "venv")
    uv("pip", "install", "--python", "venv", "--constraint", ROOT / "requirements/runtime.txt", target)
    command, python = [str(tmp_path / "venv/bin/scoreline")], tmp_path / "venv/bin/python"
    # The installed package must work beside a package named `app`, which many FastAPI backends have.
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__init__.py").write_text("MINE = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    subprocess.run([python, "-c", "import scoreline, app; assert app.MINE"], check=True)
    file = b"y_true,y_score\n1,0.9\n0,0.2\n"
    assert b"<h1>Binary report" in subprocess.check_output(
        [*command, "score", "--format", "html"], input=file, cwd=tmp_path
    )
    with serving(command=command, cwd=tmp_path) as server:
        assert (
            httpx2.post(f"{server.url}/v1/binary/file", files={"file": file}, timeout=None).json()["n"] == 2
        )
        pages = "".join(httpx2.get(server.url + path, timeout=None).text for path in ("/", "/docs"))
        links = re.findall(r'(?:src|href)="([^"]+)"', pages)
        assert len(links) > 6
        assert all(answers(f"{server.url}/{link}") for link in [*links, "openapi.json", "static/example.csv"])
