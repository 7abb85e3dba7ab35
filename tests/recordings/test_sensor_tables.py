"""Tables with a clock, on an even grid."""

import os
import random
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tadkit.config.dataset import SensorConfig
from tadkit.datasets.features.resampling import resample, usual_step
from tadkit.errors import TadkitError
from tadkit.formats.sensor_tables import read_sensor_table, stated_unit

RUNS = int(os.environ.get("FUZZ_RUNS", 100))
START = datetime(2024, 2, 1, 23, 59, 58)  # midnight passes, on a date whose day and month could be swapped


def gridded(path, lines, fps=10, **settings):
    path.write_text("\n".join(lines) + "\n")
    table = read_sensor_table(path)
    unit = stated_unit(table.time_column) or "s"
    sensor = SensorConfig(time_column=table.time_column, time_unit=unit, columns=table.columns, **settings)
    return resample(table, sensor, fps)


def stamp(layout):
    return lambda seconds: (START + timedelta(seconds=seconds)).strftime(layout)


CLOCKS = {
    "time": lambda seconds: seconds + 7,
    "Time (ms)": lambda seconds: round(seconds * 1000),
    "timestampNanos": lambda seconds: 1706831998 * 10**9 + round(seconds * 1e9),
    "elapsed [min]": lambda seconds: seconds / 60,
    "datetime": stamp("%Y-%m-%dT%H:%M:%S.%f+01:00"),
    "Timestamp": stamp("%d.%m.%Y %H:%M:%S.%f"),
    "date": stamp("%m/%d/%Y %I:%M:%S.%f %p"),
    "Time": stamp("%H:%M:%S.%f"),
    "date,time": stamp("%d/%m/%y,%H:%M:%S.%f"),
}


@pytest.mark.parametrize("name", CLOCKS)
def test_each_clock_gives_the_signal_at_even_times(tmp_path, name):
    seconds = np.concatenate([[0], np.sort(np.random.default_rng(0).choice(499, 45, replace=False) + 1) / 100, [5]])
    lines = [f"{3 * each},{CLOCKS[name](each)},walk,2,{1 - each}" for each in seconds.tolist()]
    rows, notes = gridded(tmp_path / "a.csv", ["Start time,12:00:00", f"x,{name},note,label,y", *lines])
    grid = np.arange(51) / 10
    np.testing.assert_allclose(rows, np.column_stack([3 * grid, 1 - grid]), atol=1e-5)
    assert {"Files whose column 'note' is left out", "Files whose column 'label' is left out"} <= set(notes)


@given(st.lists(st.integers(-99, 99), min_size=2, max_size=30), st.sampled_from([1, 25, 30, 250]), st.booleans())
def test_even_rows_stay_as_they_are(tmp_path_factory, values, fps, backwards):
    lines = [f"{row / fps};{value},5".replace(".", ",") for row, value in enumerate(values)]
    path = tmp_path_factory.getbasetemp() / "even.csv"
    rows, _ = gridded(path, ["t;x", *(lines[::-1] if backwards else lines)], fps)
    np.testing.assert_allclose(rows[:, 0], [float(f"{value}.5") for value in values], atol=1e-9)


def test_a_coarse_clock_pauses_and_empty_cells(tmp_path):
    lines = [f"{row // 10},{'' if row == 5 else row}" for row in range(60) if not 30 <= row < 40]
    rows, notes = gridded(tmp_path / "a.csv", ["time,x", *lines, ",99"])
    np.testing.assert_allclose(rows[:, 0], np.arange(60), atol=1e-9)
    assert list(notes.values()) == [1, 1, 10]


def test_grouped_digits(tmp_path):
    rows, _ = gridded(tmp_path / "a.csv", ["time;x", "0;1.013,25", "0,1;1 013,25", "0,2;1,013.25", "0,3;1013,250"])
    np.testing.assert_allclose(rows, 1013.25)


def test_the_usual_step():
    rng, even = np.random.default_rng(0), np.arange(3000) / 50
    clocks = {
        "rows are lost": even[rng.random(3000) > 0.1],
        "a long pause": even + 100 * (even > 20),
        "bursts of ten": np.arange(3000) // 10 / 5 + np.arange(3000) % 10 / 1000,
        "jitter": even + rng.uniform(0, 0.015, 3000),
    }
    assert {name: 1 / usual_step(seconds) for name, seconds in clocks.items()} == pytest.approx(
        dict.fromkeys(clocks, 50), rel=0.02
    )


def test_a_faster_table_is_averaged(tmp_path):
    rows, _ = gridded(tmp_path / "a.csv", ["time,x", *(f"{row / 100},{(-1) ** row}" for row in range(500))])
    assert np.abs(rows[1:-1]).max() < 0.12  # every tenth row alone would be 1 throughout


def test_the_columns_own_times(tmp_path):
    rows, _ = gridded(tmp_path / "a.csv", ["time,x", "0.3,3", "0.4,4", "0.5,5"], time_zero="clock")
    np.testing.assert_allclose(rows[:, 0], [3, 3, 3, 3, 4, 5])


STEADY = [f"{row / 10},1" for row in range(100)]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["time,x", *STEADY, *STEADY], "goes back by 9.9 s in row 101"),
        (["time,x", *STEADY, "1e9,1"], "mostly pauses"),
        (["time,x", "0,1", "100,1", "200,1"], "0.01 rows a second, where 10 are expected"),
        (["time,x", *STEADY, "10,err"], "line 102: 'err' in column 2 is not a number"),
        (["time,x", "12:00:01,1", "noon,2"], "line 3: the time is 'noon'"),
        (["time,x,X", "0,1,2", "1,1,2"], "two columns are called"),
        (["time,x", '0,"1,013"', "1,2"], "decimals or thousands"),
        (["time,x", "1,1", "1,2"], "fewer than two different times"),
        (["time,x", "0,a", "1,b"], "no column of numbers"),
        (["reaction time,x", *STEADY], "no header with a column of times"),
    ],
)
def test_refusals(tmp_path, lines, message):
    with pytest.raises(TadkitError, match=message):
        gridded(tmp_path / "a.csv", lines)


@pytest.mark.parametrize("name", ["time", "datetime", "date", "date,time", "Time"])
def test_mutated_tables(tmp_path, name):
    text = "\n".join([f"{name},x,note", *(f"{CLOCKS[name](row / 10)},{row},a" for row in range(5))])
    rng, refused, path = random.Random(name), 0, tmp_path / "a.csv"
    for _ in range(RUNS):
        n = rng.randrange(len(text))
        token = rng.choice([*',;"\n:-9\0', "", "e300", "e-300", "inf", "9" * 400, "²"])
        try:
            rows, _ = gridded(path, [text[:n] + token + text[n + rng.choice([0, 1, 1, 5]) :]])
        except TadkitError as error:
            assert str(error).startswith(str(path)) and len(str(error)) < 700
            refused += 1
            continue
        assert 0 < len(rows) < 10**5
    assert 0 < refused < RUNS
