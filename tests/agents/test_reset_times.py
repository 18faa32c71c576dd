"""Each way in which a provider or a program says when its limit resets."""

import time
from datetime import UTC, datetime, timedelta, timezone
from email.utils import formatdate

import pytest

from squadron_gen.agents import UsageLimit
from squadron_gen.agents.failures import RateLimited, http_failure, program_failure

MONTHLY = "You have reached your specified API usage limits. You will regain access on"


@pytest.mark.parametrize(
    "said, seconds",
    [
        (lambda now: ({}, "7200"), 7200),
        (lambda now: ({}, formatdate(now + 7200, usegmt=True)), 7200),
        (lambda now: ({"message": "Please try again in 1h2m3.5s. Visit"}, None), 3723),
        (lambda now: ({"message": "Try again in 2 days 3 minutes."}, None), 172_980),
        (lambda now: ({"message": "Please try again in 20ms."}, None), 1),
        (lambda now: ({"resets_at": now + 900}, None), 900),
        (lambda now: ({"details": [{}, {"retryDelay": "845.8s"}]}, None), 845),
        (
            lambda now: (
                {"metadata": {"headers": {"X-RateLimit-Reset": f"{now + 900}000"}}},
                None,
            ),
            900,
        ),
    ],
)
def test_a_server_says_when(said, seconds):
    error, header = said(int(time.time()))
    failure = http_failure(429, {"error": error}, header)
    assert isinstance(failure, RateLimited)
    assert failure.wait == pytest.approx(seconds, abs=15)


@pytest.mark.parametrize(
    "status, error, header",
    [
        (429, {"message": "Slow down, and try again in a while"}, "soon"),
        (429, {"message": "Pay up", "code": "insufficient_quota"}, "60"),
        (503, {"message": "Please try again in 2h"}, "7200"),
        (400, {"message": f"{MONTHLY} 2099-13-45 at 00:00 UTC."}, None),
    ],
)
def test_anything_else_is_no_limit(status, error, header):
    assert not isinstance(http_failure(status, error, header), RateLimited)


def test_a_monthly_limit_is_a_bad_request():
    text = f"{MONTHLY} 2099-02-01 at 00:00 UTC."
    moment = datetime(2099, 2, 1, tzinfo=UTC).timestamp()
    wait = http_failure(400, {"error": {"message": text}}).wait
    assert wait == pytest.approx(moment - time.time(), abs=15)
    assert program_failure(f"API Error: 400 {text}", 400).until == moment


def test_a_time_of_day_is_read_in_the_programs_zone_and_rounded_up():
    zone = timezone(timedelta(hours=9))
    text = "You’ve hit your usage limit. Try again at Jan 3rd, 2099 12:41 AM."
    failure = program_failure(text, None, zone)
    assert isinstance(failure, UsageLimit)
    assert failure.until == datetime(2099, 1, 3, 0, 42, tzinfo=zone).timestamp()
