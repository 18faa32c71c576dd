"""What Prefect Cloud's API refuses, as far as it bears on our requests."""

import json
import re

REQUEST_BYTES = 5 * 1024 * 1024
VALUE_BYTES = 500_000
LOG_CHARACTERS = 25_000
MOST_RECORDS = 200
RETENTION_DAYS = 7

# What each scope in docs/reference/cloud.md allows a worker. All else is refused.
_WORKER = {
    "see_flows": [
        "GET /(flows|flow_runs|flow_run_states|task_runs)/.*",
        "POST /(flows|flow_runs|task_runs|logs)/(filter|count)",
        "POST /flow_runs/ID/input/filter",
    ],
    "run_flows": [
        "POST /(flows|flow_runs|logs)/",
        "POST /flow_runs/ID/(set_state|input)",
        "PATCH /flow_runs/ID(/labels)?",
    ],
    "see_deployments": ["GET /deployments/.*"],
    "run_deployments": ["POST /deployments/ID/create_flow_run"],
    "see_artifacts": ["POST /artifacts/filter"],
    "write_artifacts": ["POST /artifacts/"],
    "see_blocks": ["GET /block_(types|documents)/.*"],
    "see_concurrency_limits": ["GET /v2/concurrency_limits/ID"],
    "see_work_pools": ["GET /work_pools/ID"],
    "see_work_queues": [
        "POST /work_pools/ID/(get_scheduled_flow_runs|queues/filter)",
        "GET /work_queues/ID",
    ],
    "see_workers": ["GET /work_pools/ID/workers/ID"],
    "write_workers": ["POST /work_pools/ID/workers/heartbeat"],
    None: ["POST /events", "GET /(health|hello|csrf-token|admin/.*)"],
}


def worker_may(method, path):
    routes = (route for routes in _WORKER.values() for route in routes)
    request = f"{method} {path}"
    return any(re.fullmatch(each.replace("ID", "[^/]+"), request) for each in routes)


def refusal(method, path, body):
    """The status and the reason, whichever key asks."""
    if len(body) > REQUEST_BYTES:
        return 413, "the request is too large"
    if method != "POST" or not body:
        return None
    if path.endswith("/input"):
        value = json.dumps(json.loads(body)["value"])
        return (422, "the value is too long") if len(value) > VALUE_BYTES else None
    if path == "/logs/":
        longest = max(len(each["message"]) for each in json.loads(body))
        return (422, "a log is too long") if longest > LOG_CHARACTERS else None
    if path == "/automations/filter":
        asked = json.loads(body)
        if "id" in (asked.get("automations") or {}):
            return 422, "automations have no filter by id"
        if None in (asked.get("limit", 0), asked.get("sort", "")):
            return 422, "the limit and the order cannot be null"
    if path == "/artifacts/filter" and json.loads(body).get("offset", 0) is None:
        return 422, "the offset cannot be null"
    if path == "/flow_runs/" and json.loads(body).get("name", "") is None:
        return 422, "a run's name cannot be null"
    return None
