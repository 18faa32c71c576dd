"""A schedule means here what it means to Prefect, and keeps its pace."""

import subprocess
import sys
from datetime import datetime
from itertools import product
from types import SimpleNamespace

import pytest
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule

from squadron_gen.common.cron import cron_fault, cron_times
from squadron_gen.deploy import registration
from squadron_gen.deploy.entries import describe
from squadron_gen.project.programs import Invalid, Program


def scheduled(folder, schedule):
    (file := folder / "main.yaml").write_text(
        f"name: main\nsteps: [{{id: a, run: 'true'}}]\ndeploy: {{schedules: [{schedule}]}}"
    )
    return Program(file)


@pytest.mark.parametrize(
    ("cron", "why"),
    [
        ("0 */5 * * * *", "sixth field as the seconds"),
        ("0 0 12 * * ? 2030", "sixth field as the seconds"),
        ("0 0 * * 5L", "write L5"),
        ("0 5-5 * * *", "5-5 as every value"),
        ("0 0 30 2 *", "no such date"),
        ("H 3 * * *", "cannot read it"),
        ("@reboot", "cannot read it"),
    ],
)
def test_a_cron_that_prefect_would_refuse_or_misread_is_refused(tmp_path, cron, why):
    with pytest.raises(Invalid, match=why):
        scheduled(tmp_path, f"{{cron: '{cron}'}}")


def test_what_is_accepted_is_what_prefect_accepts():
    fields = (
        ["0", "07", "60", "*/15", "*/99", "*/0"],
        ["*", "22-2", "24", "1-15"],
        ["*", "28", "L", "0"],
        ["*"],
        ["*", "1-5", "SAT-SUN", "L5", "7", "8"],
    )
    for cron in [*map(" ".join, product(*fields)), "@daily", "0 9 * * thu"]:
        try:
            is_valid = bool(CronSchedule(cron=cron))
        except ValueError:
            is_valid = False
        fault = cron_fault(cron)
        assert is_valid == (not fault or "no such date" in fault[0]), cron
    assert next(cron_times("0 22-2 * * SAT-SUN", datetime(2024, 1, 1))).day == 6


def test_reading_a_cron_does_not_import_prefect():
    script = (
        "import sys; from squadron_gen.common.cron import cron_fault\n"
        "print(cron_fault('0 22-2 * * *'), 'prefect' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"None False\n"


def test_an_interval_counts_from_a_fixed_midnight(tmp_path):
    program = scheduled(tmp_path, "{interval: 7d, timezone: Europe/Paris}")
    (schedule,) = describe(program)["schedules"]
    assert schedule["anchor_date"] == "2024-01-01T00:00:00+01:00"


def test_intervals_of_one_length_each_keep_their_own_start(tmp_path, monkeypatch):
    zones = "{interval: 1d, timezone: Asia/Tokyo}, {interval: 1d}"
    program = scheduled(tmp_path, zones)
    starts = ["2025-03-04T05:06:00+09:00", "2025-03-04T07:08:00+00:00"]
    deployed = [
        IntervalSchedule(interval=86400, anchor_date=start, timezone=zone)
        for start, zone in zip(starts, ["Asia/Tokyo", None], strict=True)
    ]
    found = SimpleNamespace(schedules=[SimpleNamespace(schedule=s) for s in deployed])
    monkeypatch.setattr(registration, "find_deployment", lambda *_: found)
    registration.keep_anchors(None, program, entry := describe(program))
    assert [each["anchor_date"] for each in entry["schedules"]] == starts
