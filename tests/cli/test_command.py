"""`scoreline score`, alone and on a cluster."""

import gzip
import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.metrics import roc_auc_score

from scoreline.cli import cluster
from scoreline.cli.jobs import FileJob
from scoreline.errors import InputError
from scoreline.readers.inputs import Inputs, LocalFile
from scoreline.settings import Limits
from tests.commands import command
from tests.helpers import assert_close, codes
from tests.servers import COMMAND, free_port, running, scoreline, wait_for

FILE = b"y_true,y_score\n1,0.9\n0,0.2\n1,0.4\n"


def report(*arguments, **options):
    result = scoreline("score", "--format", "json", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    truth = np.sort(random.random(60_000) < 0.3)
    return pd.DataFrame(
        {
            "y_true": truth,
            "y_score": random.normal(size=len(truth)) + truth,
            "site": random.integers(0, 3, len(truth)),
        }
    )


@pytest.fixture(scope="module")
def shards(rows, tmp_path_factory):
    """Mixed formats; the rows are sorted, so most shards lack a class. The last is empty."""
    folder, paths = tmp_path_factory.mktemp("shards"), []
    for index in range(13):
        part = rows[index * 5000 : (index + 1) * 5000]
        paths.append(folder / f"part-{index}.{['parquet', 'csv', 'csv.gz'][index % 3]}")
        (part.to_csv if index % 3 else part.to_parquet)(paths[-1])
    return paths


@pytest.mark.slow
def test_standard_input_text_by_default_and_an_output_file(tmp_path):
    assert b"against 66.7%" in scoreline("score", input=FILE).stdout
    assert report("-", "-o", "-", input=gzip.compress(FILE))["n"] == 3
    assert scoreline("score", "-o", tmp_path / "plot.png", input=FILE).returncode == 0
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "file", "code", "words"),
    [
        (["absent.csv"], b"", 1, "absent.csv: No such file"),
        (
            [],
            FILE + b"0,\x1b[2J\n",
            1,
            'standard input: Line 5, column "y_score": "\\x1b[2J" is not a number',
        ),
        ([], b"y_true,y_score\na,1\nb,0\n", 1, "--pos-label"),
        ([], gzip.compress(FILE, mtime=0)[:-6], 1, "gzip"),
        (["--exact-rows", "1", "--bootstrap", "9"], FILE, 1, "--exact-rows"),
        (["--threshold", "high"], FILE, 2, "--threshold"),
        (["--top-k", "3"], FILE, 2, "does not apply"),
    ],
)
def test_failures(arguments, file, code, words):
    result = scoreline("score", *arguments, input=file)
    assert (result.returncode, result.stdout) == (code, b"")
    assert words in result.stderr.decode()


@pytest.mark.slow
def test_many_files_are_exact_while_they_fit_and_say_when_not(rows, shards):
    auc = roc_auc_score(rows.y_true, rows.y_score)
    exact = report(*shards, "--group-by", "site")
    assert (exact["n"], exact["metrics"]["roc_auc"]) == (len(rows), pytest.approx(auc, abs=1e-12))
    assert "approximate_ranking" not in codes(exact)
    result = scoreline("score", *shards, "--group-by", "site", "--format", "json", "--exact-rows", 7000)
    streamed = json.loads(result.stdout)
    assert b"turning to summaries" in result.stderr
    assert "approximate_ranking" in codes(streamed)
    assert streamed["metrics"]["roc_auc"] == pytest.approx(auc, abs=1e-4)
    assert abs(streamed["metrics"]["roc_auc"] - auc) <= streamed["roc_auc_error_bound"] < 0.001
    assert [s["confusion_matrix"] for s in streamed["slices"]] == [
        s["confusion_matrix"] for s in exact["slices"]
    ]


@pytest.mark.parametrize(
    ("flags", "turns"),
    [("--exact-rows 400", False), ("--exact-rows 399", True), ("--exact-rows 399 --bootstrap 20", False)],
)
def test_each_listed_label_counts_as_a_row_where_summaries_can_take_over(flags, turns, tmp_path):
    (tmp_path / "tags.csv").write_text("y_true,y_pred\n" + "\"['a', 'b']\",\"['a', 'c']\"\n" * 100)
    result = command(
        "score", tmp_path / "tags.csv", "--task", "multilabel", "--format", "json", *flags.split()
    )
    assert ("turning to summaries" in result.err, json.loads(result.out)["metrics"]["f1_micro"]) == (
        turns,
        0.5,
    )


@pytest.mark.slow
@pytest.mark.parametrize("exact_rows", [0, 100])
def test_files_with_other_columns_are_never_mixed(exact_rows, tmp_path):
    (tmp_path / "more.csv").write_bytes(b"y_true,y_score,y_pred\n1,0.9,0\n")
    result = scoreline("score", "-", tmp_path / "more.csv", "--exact-rows", exact_rows, input=FILE)
    assert (result.returncode, b"more.csv has other columns" in result.stderr) == (1, True)


@pytest.mark.slow
def test_a_local_cluster_gives_the_streamed_answer_and_names_a_bad_shard(shards, tmp_path):
    assert_close(
        report(*shards, "--cluster", "local", "--workers", 2), report(*shards, "--exact-rows", 0), 1e-12
    )
    (tmp_path / "bad.csv").write_bytes(FILE + b"1,oops\n")
    result = scoreline("score", *shards, tmp_path / "bad.csv", "--cluster", "local", "--workers", 1)
    assert result.returncode == 1
    assert b"bad.csv: Line 5" in result.stderr


def test_a_large_parquet_file_is_split_by_row_group(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_ROWS_PER_SHARD", 20_000)
    rows.to_parquet(tmp_path / "all.parquet", row_group_size=7000)
    file = LocalFile(str(tmp_path / "all.parquet"))
    job = FileJob("score", "binary", {}, Inputs([file]), Limits())
    parts = [
        [line for chunk in job.reader().chunks([shard]) for line in chunk.origins["y_true",].lines[0].numbers]
        for shard in cluster._shards(job, file)
    ]
    assert [len(part) for part in parts] == [21_000, 21_000, 18_000]
    assert np.array_equal(np.concatenate(parts), np.arange(1, 60_001))


@pytest.mark.slow
def test_without_the_extra_the_error_says_what_to_install():
    script = "import sys; sys.modules['distributed'] = None; from scoreline.__main__ import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "score", "a.csv", "--cluster", "local"], capture_output=True
    )
    assert (result.returncode, b"scoreline[cluster]" in result.stderr) == (1, True)


@pytest.mark.slow
def test_a_worker_killed_mid_job_changes_nothing(shards, tmp_path):
    address, dask = f"tcp://127.0.0.1:{(port := free_port())}", [sys.executable, "-m", "dask"]
    quiet = {"stderr": subprocess.DEVNULL, "cwd": tmp_path}
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [*dask, "worker", address, "--nthreads", "1", "--no-nanny", *loopback]
    # The worker that opens this pipe waits there, so the job cannot end before that worker is killed.
    held = tmp_path / "held.csv"
    os.mkfifo(held)
    with (
        running([*dask, "scheduler", "--port", str(port), *loopback], **quiet),
        running([*worker, "--name", "0"], **quiet) as first,
        running([*worker, "--name", "1"], **quiet) as second,
        Client(address, timeout=60) as client,
    ):
        client.wait_for_workers(2, timeout=60)
        arguments = [*COMMAND, "score", *shards, held, "--format", "json", "--cluster", address]
        with (
            running(arguments, stdout=subprocess.PIPE) as job,
            os.fdopen(wait_for(lambda: open_if_read(held))),
        ):
            (tmp_path / "real.csv").write_bytes(FILE)
            (tmp_path / "real.csv").replace(held)
            key = f"-{len(shards)}"
            (busy,) = (
                where
                for where, keys in client.processing().items()
                if any(k.startswith("summarize") and k.endswith(key) for k in keys)
            )
            victim = [first, second][int(client.scheduler_info()["workers"][busy]["name"])]
            victim.kill()
            answer = json.loads(job.communicate(timeout=120)[0])
        assert victim.wait() == -9
    assert_close(answer, report(*shards, held, "--exact-rows", 0), 1e-12)


def open_if_read(pipe):
    try:
        return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return None


OLD_SCHEDULER = "distributed.Scheduler.versions = lambda self: {'packages': {'distributed': '2025.1.0'}}"
OLD_WORKER = "distributed.Worker.versions = lambda self: {'packages': {'distributed': '2025.1.0'}}"


# How Dask 2025.1 and 2026 fail each other: at once, on the job's graph, and on a worker's first task.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("culprit", "fault"),
    [
        ("scheduler", f"{OLD_SCHEDULER}; distributed.Scheduler.identity = lambda self: {{}}"),
        ("scheduler", f"{OLD_SCHEDULER}; distributed.Scheduler.update_graph = lambda *_, **__: 1 / 0"),
        ("worker", f"{OLD_WORKER}; distributed.Worker.execute = lambda *_, **__: os._exit(1)"),
    ],
    ids=["connecting", "submitting", "running"],
)
def test_a_part_of_the_cluster_on_another_version_is_named_as_such(shards, tmp_path, culprit, fault):
    address = f"tcp://127.0.0.1:{(port := free_port())}"

    def start(role, *arguments):
        program = (
            f"import os, distributed, dask.cli; {fault if role == culprit else 'pass'}; dask.cli.run_cli()"
        )
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (tmp_path / role).open("w") as log:
            command = [sys.executable, "-c", program, role, *arguments, *loopback]
            return stack.enter_context(running(command, stderr=log, cwd=tmp_path))

    with ExitStack() as stack:
        start("scheduler", "--port", str(port))
        start("worker", address, "--nthreads", "1", "--no-nanny")
        wait_for(lambda: "Registered to" in (tmp_path / "worker").read_text())
        result = scoreline("score", shards[0], "--cluster", address, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    assert re.search(rf"The {culprit} at \S+ runs version 2025.1.0 of Dask", result.stderr), result.stderr


def test_a_local_cluster_keeps_to_a_containers_processor_limit(shards, monkeypatch):
    def started(n_workers, **options):
        raise InputError((), f"started {n_workers} workers")

    monkeypatch.setattr("dask.system.CPU_COUNT", 3)
    monkeypatch.setattr("distributed.LocalCluster", started)
    assert "started 3 workers" in command("score", shards[0], "--cluster", "local").err


@pytest.mark.slow
@pytest.mark.parametrize("names", ["recall,precision", "recall, precision"])
def test_metrics_may_have_commas_between_them_but_labels_keep_theirs(names):
    table = b'y_true,y_pred\n"a,b","a,b"\n"a,b",c\nc,c\n'
    flags = "--metrics", names, "--metrics", "npv", "--pos-label", "a,b", "--format", "json"
    found = command("score", "-", *flags, piped=table).json
    assert found["metrics"] == {"precision": 1, "recall": 0.5, "npv": 0.5}


def test_a_small_report_loads_no_library_that_it_does_not_need():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); "
        "from scoreline.__main__ import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "score"], input=FILE, capture_output=True, check=True
    )
    heavy = {"distributed", "fastapi", "jinja2", "matplotlib", "pandas", "tqdm", "uvicorn", "wcwidth"}
    assert heavy & set(done.stderr.decode().split()) == set()


def test_a_cluster_does_not_pretend_to_check_ids(shards):
    done = command("score", *shards, "--cluster", "local", "--id", "site")
    assert (done.code, "No worker sees every --id" in done.err) == (1, True), done.err


@pytest.mark.slow
def test_a_small_run_loads_neither_pandas_nor_the_rest_of_scipy(tmp_path):
    (rows := tmp_path / "rows.csv").write_text("y_true,y_score\n1,0.9\n0,0.2\n")
    command = [sys.executable, "-X", "importtime", "-m", "scoreline", "score", rows]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "scipy.special._" in imports and "scipy.special._basic" not in imports
    assert "pandas.core" not in imports and "numpy.f2py." not in imports


@pytest.mark.slow
def test_the_rest_of_scipys_special_functions_load_when_they_are_asked_for():
    script = (
        "from scoreline.__main__ import main\ntry: main()\n"
        "finally: from scipy.special import comb, ndtr; print(comb(5, 2), ndtr(0))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, "--version"]).endswith(b"10.0 0.5\n")
