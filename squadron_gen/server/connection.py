"""Connect to the user's own Prefect if they have one, and else to the private server."""

import logging
import os
import shutil
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from squadron_gen.common.errors import UserError
from squadron_gen.common.limits import MIB
from squadron_gen.server.files import ServerFiles, ServerProcess, check_database
from squadron_gen.server.private import ensure_server, wait_until_ready

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient


class Connection(NamedTuple):
    client: "SyncPrefectClient"
    # Call now and then during a run: it starts the private server again if it has died.
    keep_up: Callable[[], object]


def own_api_url() -> str | None:
    """The API that the user's environment or Prefect profile names."""
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def connect(
    on_start: Callable[[], None], *, hands_on_settings: bool = False
) -> Iterator[Connection]:
    """Everything that uses Prefect inside the block uses this connection.

    `hands_on_settings` says that Prefect will export its settings to other processes.
    """
    if own_api_url():
        with _client() as client:
            yield Connection(client, lambda: None)
        return
    files = ServerFiles()
    check_database(files.folder, every_page=False)
    with _naming_the_cause(files):
        server = ensure_server(files, on_start)
        with _pointed_at(files, server, hands_on_settings), _client() as client:
            yield Connection(client, lambda: ensure_server(files))


@contextmanager
def _pointed_at(
    files: ServerFiles, server: ServerProcess, hands_on_settings: bool
) -> Iterator[None]:
    from prefect.context import SettingsContext, get_settings_context
    from pydantic import SecretStr

    from squadron_gen.runtime.hosting.events import PRIVATE_APIS

    _bypass_proxy()
    PRIVATE_APIS.add(f"{server.url}/api")
    # `temporary_settings` would read every source of settings again, in 50 ms.
    outer = get_settings_context()
    api = {
        "url": f"{server.url}/api",
        "auth_string": SecretStr(files.password()),
        "key": None,
    }
    if not hands_on_settings:
        api["ssl_cert_file"] = str(files.short_ca_bundle())
    # Over loopback, compressing an answer only costs time.
    headers = {"Accept-Encoding": "identity", **outer.settings.client.custom_headers}
    private = {
        "api": outer.settings.api.model_copy(update=api),
        "client": outer.settings.client.model_copy(update={"custom_headers": headers}),
        "ui_url": server.url,
    }
    settings = outer.settings.model_copy(update=private)
    with SettingsContext(profile=outer.profile, settings=settings):
        wait_until_ready(files, server)
        yield


@contextmanager
def _client() -> Iterator["SyncPrefectClient"]:
    from prefect.context import SyncClientContext

    from squadron_gen.runtime.journal.prefect_store import reaching

    _quieten_console()
    with reaching(own_api_url()), ExitStack() as stack:
        try:
            context = stack.enter_context(SyncClientContext.get_or_create())
        except RuntimeError as error:
            # Prefect's version check hides the failed request, if there was one.
            raise error.__cause__ or UserError(str(error)) from None
        yield context.client


@contextmanager
def _naming_the_cause(files: ServerFiles) -> Iterator[None]:
    """All that the server itself says of a full disk or a damaged database is "Internal Server Error"."""
    import httpx

    try:
        yield
    except (UserError, OSError) as error:
        if shutil.disk_usage(files.folder).free > MIB:
            if isinstance(error.__cause__, httpx.HTTPStatusError):
                check_database(files.folder, every_page=True)
            raise
        raise UserError(
            f"the disk that holds {files.folder} is full: {error}"
        ) from None


def _bypass_proxy() -> None:
    if urllib.request.getproxies().keys() & {"http", "all"}:
        for name in ("no_proxy", "NO_PROXY"):
            os.environ[name] = ",".join(
                filter(None, [os.environ.get(name), "127.0.0.1"])
            )


def _quieten_console() -> None:
    """The command line reports progress itself. The logs still reach Prefect."""
    theirs = ("prefect", "EventsWorker", "APILogWorker")
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: not record.name.startswith(theirs))
    # Or a log that the server will not take is printed over the error that says why.
    logging.raiseExceptions = False
