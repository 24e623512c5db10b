"""The column `time`, against pandas' own cutting of times."""

import datetime
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import scoreline
from scoreline.readers.times import TimeReader, read_by_arrow, read_by_python
from tests.commands import command
from tests.helpers import codes, post, refused

ZONES = ["UTC", "Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Asia/Kathmandu"]


def periods(times, **options):
    ones = [1] * len(times)
    report = scoreline.score(y_true=ones, y_pred=ones, time=times, **options)
    return [(each["value"], each["n"]) for each in report["slices"]]


def refusal(times, **options):
    with pytest.raises(scoreline.InputError) as caught:
        periods(times, **options)
    return caught.value


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize(("period", "frequency"), [("day", "D"), ("week", "W-SUN"), ("month", "M")])
def test_periods_equal_those_of_pandas(zone, period, frequency):
    # Sao Paulo skipped the midnight that began 4 November 2018.
    seconds = np.random.default_rng(0).integers(0, 45 * 86_400, 4000)
    times = pd.Series(pd.Timestamp("2018-10-01", tz="UTC") + pd.to_timedelta(seconds, "s"))
    local = times.dt.tz_convert(zone).dt.tz_localize(None)
    sizes = local.groupby(local.dt.to_period(frequency)).size()
    spelling = "%Y-%m" if period == "month" else "%Y-%m-%d"
    expected = [(each.start_time.strftime(spelling), size) for each, size in sizes.items()]
    assert periods(times, period=period, timezone=zone) == expected
    assert periods(local.astype(str).tolist(), period=period, timezone=zone) == expected


@pytest.mark.parametrize("start", ["2026-10-24 22:00", "2026-03-28 22:00", "2040-10-27 22:00"])
def test_hours_across_a_change_of_the_clocks_equal_pandas_resampling(start):
    times = pd.date_range(start, periods=40, freq="11min", tz="UTC").tz_convert(ZoneInfo("Europe/Berlin"))
    sizes = pd.Series(1, times).resample("h").sum()
    expected = [(hour.isoformat(timespec="minutes"), size) for hour, size in sizes.items()]
    assert periods(times[::-1], period="hour", timezone="europe/berlin") == expected


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-02T10:59:59Z",
        "2026-03-02 10:59:59.999999999",
        "2026-03-02 10:59:59.9999999999",
        "2026-03-02 11:30:00+01",
        "2026-03-02 05:30:00.25-05:00",
        "2026-03-02 11:30:00.1234567 +01:00",
        "2026-03-02 11:30:00 +0100 CET",
        "2026-03-02 10:30:00 UTC",
        "2026-03-02t10:30:00,5z",
        "20260302T103000Z",
        " 2026-03-02T10:30 ",
    ],
)
def test_spellings_of_iso_8601_alone_and_mixed(text):
    assert periods([text], period="hour") == [("2026-03-02T10:00+00:00", 1)]
    assert periods([text, "2026-03-02", None, ""], period="hour") == [
        ("2026-03-02T00:00+00:00", 1),
        ("2026-03-02T10:00+00:00", 1),
        (None, 2),
    ]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y/%m/%d %H:%M",
        "%d %b %Y %H:%M:%S",
        "%B %d, %Y %I:%M %p",
        "%d-%b-%y %H:%M",
        "%d%b%Y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%d.%m.%Y %H:%M",
        "%m/%d/%Y, %I:%M:%S %p",
        "%d/%m/%Y %H:%M +0000",
    ],
)
def test_text_with_only_one_reading_needs_no_format(spelling):
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(0, 9000, 60), "h")
    assert periods(times.strftime(spelling).tolist(), period="hour") == periods(times, period="hour")


@pytest.mark.parametrize("more", [[], ["--exact-rows", 1]])
def test_a_later_file_settles_whether_the_day_comes_first(tmp_path, more):
    for name, day in ("a", "2/3/2026"), ("b", "2026-03-04"), ("c", "25/3/2026"), ("d", "1/4/2026"):
        (tmp_path / name).write_text(f"y_true,y_pred,at\n1,1,{day}\n")
    report = command("score", tmp_path, "--time", "at", "--format", "json", *more).json
    assert [each["value"][5:] for each in report["slices"]] == ["03-02", "03-04", "03-25", "04-01"]


NAIVE = [datetime.datetime(1969, 12, 31, 23, 59, 59, 500_000), datetime.datetime(2026, 3, 2, 23, 30), None]
ZONED = [time and time.replace(tzinfo=ZoneInfo("Asia/Tokyo")) for time in NAIVE]


@pytest.mark.parametrize(
    "times",
    [
        NAIVE,
        tuple(ZONED),
        [time and time.date() for time in NAIVE],
        np.array(NAIVE, "datetime64[ns]"),
        np.array(NAIVE, "datetime64[D]"),
        list(np.array(NAIVE, "datetime64[ns]")),
        np.array(NAIVE, object),
        pd.Series(NAIVE),
        pd.Series(ZONED).dt.tz_convert("UTC"),
        pd.Series(NAIVE).astype("category"),
        pd.Series(NAIVE).tolist(),
        pd.Series([NAIVE[0], ZONED[1].astimezone(datetime.UTC), None], dtype=object),
        pd.Series([NAIVE[0], ZONED[1], None], dtype=object),
        pd.DatetimeIndex(ZONED),
        pl.Series(ZONED),
        pa.array([time and time.date() for time in NAIVE]),
        pa.chunked_array([NAIVE[:1], NAIVE[1:]]),
    ],
)
def test_time_types_and_a_time_with_no_offset_is_on_the_zones_clocks(times):
    assert periods(times, timezone="Asia/Tokyo") == [("1969-12-31", 1), ("2026-03-02", 1), (None, 1)]


def test_naive_and_zoned_objects_in_one_series_each_keep_their_meaning():
    naive = datetime.datetime(2026, 3, 2, 23, 30)
    zoned = naive.replace(tzinfo=datetime.UTC)
    for both in [naive, zoned], [zoned, naive]:
        found = periods(pd.Series(both, dtype=object), timezone="Asia/Tokyo")
        assert found == [("2026-03-02", 1), ("2026-03-03", 1)]


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        ("01/02/2026 23:30", "%d/%m/%Y %H:%M"),
        ("2/1/26 11:30 PM", "%m/%d/%y %I:%M %p"),
        ("31/Jan/2026:23:30:00 -0500", "%d/%b/%Y:%H:%M:%S %z"),
        (20260201, "%Y%m%d"),
        (20260201.0, "%Y%m%d"),
        (1769990399.9, "unix"),
        ("1769990399999", "unix_ms"),
        (1769990399999999999, "unix_ns"),
    ],
)
def test_time_format(value, spelling):
    for times in [value, None], pa.array([value, None]):
        assert periods(times, time_format=spelling) == [("2026-02-01", 1), (None, 1)]


@pytest.mark.parametrize("spelling", [None, "%d/%m/%Y %H:%M:%S", "%Y%m%d", "unix_ms"])
def test_arrow_reads_only_what_python_reads_and_reads_it_alike(spelling):
    rng, read = np.random.default_rng(1), 0
    for _ in range(500):
        time = datetime.datetime(1960, 1, 1) + datetime.timedelta(seconds=rng.uniform(0, 3e9))
        if spelling is None:
            text = f"{time}{rng.choice(['', 'Z', '+05:30', ' -0800', '-03', ' UTC'])}"
        else:
            text = str(rng.integers(-(10**12), 10**12)) if spelling == "unix_ms" else time.strftime(spelling)
        place = rng.integers(len(text))
        text = (text[:place] + rng.choice(["", " ", *"0123469"]) + text[place + 1 :]).strip()
        if fast := read_by_arrow(pa.array([text]), spelling):
            by_parts = TimeReader(None, None)._by_parts
            plain = read_by_python(pa.array([text]), spelling) if spelling else by_parts(pa.array([text]))
            read += 1
            assert (fast.values[0], fast.zoned[0]) == (plain.values[0], plain.zoned[0]), text
    assert read > 50


@pytest.mark.parametrize(
    ("times", "options", "loc", "words"),
    [
        (["2026-01-02", "01/02/2026"], {}, ("time", 1), "`time_format`: %d/%m/%Y or %m/%d/%Y"),
        ([1701011200], {}, ("time", 0), "bare number"),
        (["1701011200"], {}, ("time", 0), "bare number"),
        (np.array([1.7e9]), {}, ("time", 0), "bare number"),
        ([None, "2026-02-30"], {}, ("time", 1), "ISO 8601"),
        (["25/03/2026", "03/26/2026"], {}, ("time", 1), "with the day first"),
        (["25/03/26"], {}, ("time", 0), "%d/%m/%y or %m/%d/%y"),
        (["30/02/2026"], {}, ("time", 0), "does not exist"),
        (["29 Feb 2026"], {}, ("time", 0), "does not exist"),
        (["2026/03/02 25:00"], {}, ("time", 0), "does not exist"),
        (["2026/03/02 13:00 PM"], {}, ("time", 0), "does not exist"),
        (["2026-03-02+05:00"], {}, ("time", 0), "not a time"),
        (["2026-03-02 -05:00"], {}, ("time", 0), "not a time"),
        (["2026-03-02 10:00 EST"], {}, ("time", 0), "not a time"),
        (["20260302"], {}, ("time", 0), "bare number"),
        ([True], {}, ("time", 0), "not a time"),
        ([["2026-01-02"]], {}, ("time", 0), "not a time"),
        (["\ud800"], {}, ("time", 0), "not a time"),
        ({"a": 1}, {}, ("time",), "a time for each row"),
        (["31/04/2026"], {"time_format": "%d/%m/%Y"}, ("time", 0), "not a time in"),
        (["1/2/26"], {"time_format": "%d/%m/%Y"}, ("time", 0), "not a time in"),
        ([1769990399999], {"time_format": "unix"}, ("time", 0), "years 1 to 9999"),
        (["1/2/2026"], {"time_format": "%d/%M/%Y"}, ("time_format",), "the month"),
        (["1/2/2026"], {"time_format": "DD/MM/YYYY"}, ("time_format",), "strptime codes"),
        (["1/2/2026"], {"time_format": "%d/%d/%Y"}, ("time_format",), "strptime codes"),
        (["1/2/2026 1"], {"time_format": "%d/%m/%Y %I", "period": "hour"}, ("time_format",), "the hour"),
        (["2026-01-02"], {"timezone": "Europe/Berln"}, ("timezone",), "Europe/Berlin"),
        (["2026-01-02"], {"timezone": "+02:00"}, ("timezone",), "IANA"),
        (["2026-01-02"], {"groups": {"time": ["a"]}}, ("groups",), "cannot have one of that name"),
        (["2026-10-25 02:30"], {"period": "hour", "timezone": "Europe/Berlin"}, ("time", 0), "repeat"),
        (["2026-03-29 02:30"], {"period": "hour", "timezone": "Europe/Berlin"}, ("time", 0), "skip"),
    ],
)
def test_bad_times_are_refused_with_their_cause(times, options, loc, words):
    error = refusal(times, **options)
    assert error.loc == loc
    assert words in error.msg


@pytest.mark.parametrize("option", [{"period": "day"}, {"timezone": "UTC"}, {"time_format": "unix"}])
def test_options_of_time_need_the_column(option):
    with pytest.raises(scoreline.InputError, match="needs `time`"):
        scoreline.score(y_true=[1], y_pred=[1], **option)


def test_missing_values_are_the_null_period_and_a_row_per_period_is_no_row_id():
    days = pd.date_range("2026-01-01", periods=101).astype(str).tolist()
    assert periods([*days, "NA"], missing_values=["NA"]) == [(day, 1) for day in [*days, None]]


@pytest.mark.parametrize(("step", "warned"), [("7s", True), ("h", False), ("D", False)])
def test_raw_timestamps_as_a_group_get_a_hint(step, warned):
    times = pd.date_range("2026-01-01", periods=20, freq=step).astype(str).tolist()
    report = scoreline.score(y_true=[1] * 20, y_pred=[1] * 20, groups={"at": times})
    assert ("times_as_group" in codes(report)) == warned


def test_raw_timestamps_that_are_refused_as_a_group_point_to_time():
    times = pd.date_range("2026-01-01", periods=101, freq="7s").astype(str).tolist()
    with pytest.raises(scoreline.InputError, match="as `time`"):
        scoreline.score(y_true=[1] * 101, y_pred=[1] * 101, groups={"at": times})


@pytest.fixture
def night():
    """The night on which Berlin's clocks go back. The model fails in the second 02:00."""
    times = pd.date_range("2026-10-24 23:00", periods=240, freq="min", tz="UTC")
    columns = {"at": times, "y_true": 1, "y_pred": (times.hour != 1).astype(int), "zone": "a", "arm": "b"}
    return pd.DataFrame(columns)


HOURS = [f"2026-10-25T0{hour}:00+0{offset}:00" for hour, offset in [(1, 2), (2, 2), (2, 1), (3, 1)]]
BY_HOUR = {"time": "at", "period": "hour", "timezone": "Europe/Berlin"}


def test_merged_summaries_give_the_slices_of_the_rows(night):
    options = BY_HOUR | {"group_by": ["zone", "arm"]}
    summaries = [scoreline.summarize(part, **options).to_dict() for part in (night[130:], night[:130])]
    merged = scoreline.merge(summaries=summaries)
    again = scoreline.merge(summaries=[merged["summary"]])
    slices = scoreline.score(night, **options)["slices"]
    assert merged["report"]["slices"] == again["report"]["slices"] == slices
    assert [each["value"] for each in slices] == ["b", *HOURS, "a"]


@pytest.mark.parametrize("other", [{"period": "week"}, {"timezone": "Europe/London"}])
def test_summaries_that_were_cut_differently_do_not_merge(night, other):
    summaries = [scoreline.summarize(night, time="at", **options).to_dict() for options in ({}, other)]
    with pytest.raises(scoreline.InputError, match=r"time \(day, UTC\)") as caught:
        scoreline.merge(summaries=summaries)
    assert caught.value.kind == "summary_mismatch"


def test_every_door_gives_the_same_periods(night, tmp_path):
    expected = scoreline.score(night, **BY_HOUR)["slices"]
    assert [each["metrics"]["recall"] for each in expected] == [1, 1, 0, 1]
    body = BY_HOUR | night[["y_true", "y_pred"]].to_dict("list") | {"time": night["at"].astype(str).tolist()}
    assert post("/v1/binary", body)["slices"] == expected
    night.to_csv(tmp_path / "rows.csv")
    night.to_parquet(tmp_path / "rows.parquet")
    flags = [part for name, value in BY_HOUR.items() for part in (f"--{name}", value)]
    for name, more in ("rows.csv", []), ("rows.parquet", []), ("rows.csv", ["--exact-rows", 10]):
        assert command("score", tmp_path / name, *flags, *more, "--format", "json").json["slices"] == expected


def test_a_gate_checks_each_period_and_an_error_names_its_line(night, tmp_path):
    night.to_csv(path := tmp_path / "rows.csv")
    flags = [part for name, value in BY_HOUR.items() for part in (f"--{name}", value)]
    done = command("gate", path, *flags, "--min", "recall=0.5", "--by", "time", "--format", "json")
    assert [check["verdict"] for check in done.json["checks"]] == ["pass", "pass", "fail", "pass"]
    path.write_text("at,y_true,y_pred\n2026-01-02,1,1\n01/02/2026,1,1\n")
    error = command("score", path, "--time", "at").err
    assert "line 3" in error.lower()
    assert "--time-format" in error


def test_too_many_periods_are_refused():
    body = {"y_true": [1] * 3, "y_pred": [1] * 3, "time": ["2026-01-01", "2026-01-02", "2026-01-03"]}
    assert "longer `period`" in refused("/v1/binary", body, max_slices=2)["msg"]


def test_a_workbooks_dates(tmp_path):
    book = openpyxl.Workbook()
    for row in ["at", "y_true", "y_pred"], [NAIVE[1], 1, 1], [datetime.date(2026, 3, 1), 1, 0], [None, 0, 0]:
        book.active.append(row)
    book.save(tmp_path / "rows.xlsx")
    slices = scoreline.score(tmp_path / "rows.xlsx", time="at", period="week")["slices"]
    assert [each["value"] for each in slices] == ["2026-02-23", "2026-03-02", None]
