"""Compressed files, from the standard library's writers and from Arrow's."""

import bz2
import gzip

import pyarrow as pa
import pytest

import scoreline
from tests.helpers import post, refused

PACK = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}
HEAD, ROWS = b"y_true,y_pred\n", b"1,1\n0,1\n" * 50


@pytest.mark.parametrize("codec", PACK)
def test_every_part_of_a_compressed_file_is_read(tmp_path, codec):
    file = PACK[codec](HEAD + ROWS) + PACK[codec](ROWS)
    (path := tmp_path / "rows").write_bytes(file)
    for report in post("/v1/binary/file", file), scoreline.score(path):
        assert (report["n"], report["metrics"]["accuracy"]) == (200, 0.5)


@pytest.mark.parametrize("codec", PACK)
def test_a_compressed_file_that_is_cut_short_or_too_large(tmp_path, codec):
    file = PACK[codec](HEAD + ROWS)
    status = 400 if codec == "gzip" else 422
    assert f"not valid {codec}" in refused("/v1/binary/file", file[:-3], status)["msg"]
    assert refused("/v1/binary/file", file, 413, max_decompressed_bytes=100)["type"] == "limit_exceeded"
    (path := tmp_path / "rows").write_bytes(file[:-3])
    with pytest.raises(scoreline.InputError, match="cut short"):
        scoreline.score(path)
