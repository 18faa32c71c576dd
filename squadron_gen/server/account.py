"""Read the limits of a Prefect Cloud account. An open server has none."""

from typing import TYPE_CHECKING, Any

import httpx

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient


class Account:
    """A figure is None if this key may not read it."""

    def __init__(self, client: "SyncPrefectClient") -> None:
        self._client = client
        self._url, workspace, _ = str(client.api_url).partition("/workspaces/")
        self.is_cloud = bool(workspace)

    def retention_days(self) -> int | None:
        """How long a run is kept after it has ended."""
        days: int | None = (self._read("usage_limits") or {}).get("run_retention_days")
        return days

    def free_automations(self) -> float | None:
        """Infinite if there is no limit. All of an account's workspaces share it."""
        if not self.is_cloud:
            return float("inf")
        if (limits := self._read("usage_limits")) is None:
            return None
        if (limit := limits.get("automations_limit")) is None:
            return float("inf")
        if (workspaces := self._read("usage")) is None:
            return None
        return max(0, int(limit - sum(each["automations"] for each in workspaces)))

    def _read(self, route: str) -> Any:
        if not self.is_cloud:
            return None
        # Prefect's client knows only the routes of a workspace.
        url: Any = f"{self._url}/{route}"
        try:
            return self._client.request("GET", url).json()
        except httpx.HTTPStatusError as error:
            if error.response.is_client_error:
                return None
            raise
