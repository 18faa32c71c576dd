"""A run's write-once records, and those that the present pass has yet to replay."""

import hashlib
import itertools
import json
import re
import secrets
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar, cast

from squadron_gen.common.errors import UserError
from squadron_gen.common.json_pieces import json_pieces
from squadron_gen.runtime.journal import result_storage
from squadron_gen.runtime.journal.records import WORK, Kind, Record, Records, WorkRecord
from squadron_gen.runtime.journal.stores import MemoryStore, Store, Stored
from squadron_gen.runtime.values import addresses

FORMAT = 1
# How the keys start under which Prefect keeps the answers to its forms.
_FORMS = ("paused-", "suspended-")
# What follows a record that `forget` has withdrawn: first the marker, then another record.
_REVISION = re.compile(r"(?P<key>.*)-r(?P<number>\d+)")

R = TypeVar("R", bound=Record)
Other = TypeVar("Other", bound=Record)
# A record as it is stored. `Kind` gives it its shape on the way out.
_Stored: TypeAlias = dict[str, Any]
# A longer record is written in parts. Cloud's cap on a value is 500,000 bytes, and it
# does not say whether that counts the escapes.
VALUE_BYTES = 450_000


class Journal:
    """Voiding an address starts a new generation of it; nothing is ever rewritten."""

    def __init__(self, store: Store | None = None, prefix: str = "sq-") -> None:
        self.store = store or MemoryStore()
        self.prefix, self._part = prefix, f"{prefix}part-"
        self.records: dict[str, _Stored] = {}
        # What Prefect keeps in the same store: its forms, and the answers to them.
        self.foreign: dict[str, Stored] = {}
        # The storage block that new records with outputs in them go to.
        self.result_storage: str | None = None
        # Whether to make do without those outputs, where their storage is out of reach.
        self.lenient = False
        self._generations: Counter[str] = Counter()
        self._revisions: Counter[str] = Counter()
        self._lock = threading.Lock()

    def refresh(self, kind: str = "") -> "Journal":
        """Read what has been written meanwhile: everything, or one kind."""
        prefix = f"{self.prefix}{kind}-" if kind else self.prefix
        self.take(self.store.read(prefix, without=set(self.records)))
        for meter in self._open_meters().values() if kind in ("", "meter") else ():
            self.take(self.store.read(meter["batches"]))
        for prefix in _FORMS if not kind and self.every(Records.GATE) else ():
            self.take(self.store.read(prefix))
        return self

    def take(self, found: dict[str, Stored]) -> None:
        """Keep what concerns this journal, of whatever was read from its store."""
        for stored_key, stored in found.items():
            if stored_key.startswith(_FORMS):
                self.foreign = self.foreign | {stored_key: stored}
            elif self._is_record(stored_key):
                revised = _REVISION.fullmatch(stored_key)
                key = revised["key"] if revised else stored_key
                revision = int(revised["number"]) if revised else 0
                if self._is_news(key, revision):
                    self._keep(key, self._decode(stored.value, found), revision)
        self._update_meters(found)

    def _is_record(self, key: str) -> bool:
        return key.startswith(self.prefix) and not key.startswith(self._part)

    def _is_news(self, key: str, revision: int) -> bool:
        latest = self._revisions[key]
        return revision > latest or not (latest or key in self.records)

    def _open_meters(self) -> dict[str, _Stored]:
        """By key, those whose later readings are in the batches of a transcript."""
        records = list(self.records.items())
        meters = {key: r for key, r in records if r["kind"] == "meter"}
        if not meters:
            return {}
        ended = (r for _, r in records if r["kind"] in ("step", "spend"))
        settled = {record.get("execution") for record in ended}
        return {
            key: meter
            for key, meter in meters.items()
            if "batches" in meter and meter["execution"] not in settled
        }

    def _update_meters(self, found: dict[str, Stored]) -> None:
        others = [key for key in found if not key.startswith(self.prefix)]
        for key, meter in self._open_meters().items() if others else ():
            start = meter["batches"]
            numbers = [
                int(k.removeprefix(start)) for k in others if k.startswith(start)
            ]
            if (last := max(numbers, default=0)) > meter["batch"]:
                batch = self._parse(found[f"{start}{last}"].value, found)
                reading = {name: batch[name] for name in ("usage", "tool")}
                self.records[key] = {**meter, **reading, "batch": last}

    def _decode(self, text: str, found: dict[str, Stored]) -> _Stored:
        record = self._parse(text, found)
        if "stored" in record:
            self.result_storage = self.result_storage or record["stored"]["block"]
            try:
                return self._parse(result_storage.read(record["stored"]), {})
            except UserError:
                if not self.lenient:
                    raise
        return record

    def _parse(self, text: str, found: dict[str, Stored]) -> _Stored:
        """The record as Prefect has it, with its parts joined."""
        try:
            record: _Stored = json.loads(text)
        except ValueError as error:
            raise UserError(
                f"a record of this run's journal is damaged: {error}"
            ) from None
        if record["format"] > FORMAT:
            raise UserError(
                "a newer release of squadron wrote this run; upgrade to open it"
            )
        if "parts" not in record:
            return record
        prefix, count = record["parts"]
        keys = [f"{prefix}{number}" for number in range(count)]
        parts = found if found.keys() >= set(keys) else self.store.read(prefix)
        return self._parse("".join(parts[key].value for key in keys), {})

    def _keep(self, key: str, record: _Stored, revision: int) -> None:
        with self._lock:
            if not self._is_news(key, revision):
                return
            if revision:
                self._revisions[key] = revision
            if "kind" not in record:
                self.records.pop(key, None)
                return
            if record["kind"] == "void":
                self._generations.update(record["addresses"])
            self.records[key] = record

    def copy(self) -> "Journal":
        """The same records, in a journal whose writes go nowhere."""
        twin = Journal()
        twin.records, twin.foreign = dict(self.records), dict(self.foreign)
        twin._generations = self._generations.copy()
        twin._revisions = self._revisions.copy()
        return twin

    def key(self, kind: str, address: str | int) -> str:
        if isinstance(address, int):
            return f"{self.prefix}{kind}-{address}"
        digest = hashlib.sha256(json.dumps(address).encode()).hexdigest()[:24]
        return f"{self.prefix}{kind}-{digest}-{self._generations[address]}"

    def generation(self, address: str) -> int:
        """How often the address has been voided."""
        return self._generations[address]

    def work_within(self, container: str) -> list[str]:
        """The addresses of the work that stands inside it."""
        found = (record["address"] for record in self.current(*WORK).values())
        return [address for address in found if address.startswith(f"{container}/")]

    def get(self, kind: Kind[R], address: str | int) -> R | None:
        return cast("R | None", self.records.get(self.key(kind, address)))

    def fetch(self, kind: Kind[R], address: str | int) -> R | None:
        """As `get`, asking the store in case someone else has just written it."""
        self.take(self.store.read(self.key(kind, address)))
        return self.get(kind, address)

    def every(self, *kinds: Kind[R]) -> list[R]:
        """The records of these kinds, voided ones too, oldest first."""
        found = [
            record for record in list(self.records.values()) if record["kind"] in kinds
        ]
        return cast("list[R]", sorted(found, key=lambda record: record["at"]))

    def current(self, *kinds: Kind[R]) -> dict[str, R]:
        """The records of these kinds that are not voided, by key, oldest first."""
        every = cast("list[_Stored]", self.every(*kinds))
        keyed = ((self.key(r["kind"], r["address"]), r) for r in every)
        return {key: cast(R, r) for key, r in keyed if self.records.get(key) is r}

    def pairs(self, kind: Kind[R], other: Kind[Other]) -> list[tuple[R, Other]]:
        """Records of two kinds with the same address and generation, oldest first."""
        records, prefix = dict(self.records), f"{self.prefix}{kind}-"
        found = [
            (cast(R, record), cast(Other, partner))
            for key, record in records.items()
            if key.startswith(prefix)
            and (
                partner := records.get(
                    f"{self.prefix}{other}-{key.removeprefix(prefix)}"
                )
            )
        ]
        return sorted(found, key=lambda pair: pair[0]["at"])

    def claim(
        self, kind: Kind[Record], address: str | int, /, **fields: object
    ) -> bool:
        """Write a record. False if someone else's is there, which `get` then gives."""
        key = self.key(kind, address)
        if key in self.records:
            return False
        # The nonce tells our own write from a rival's when a request is sent twice.
        nonce = secrets.token_hex(4)
        head = {"format": FORMAT, "kind": kind, "address": address, "nonce": nonce}
        record = {"at": time.time(), **fields, **head}
        text = self._encode(record)
        while key not in self.records:
            # After a withdrawal, the record stands under a key of its own.
            withdrawn = self._revisions[key]
            revision = withdrawn + 1 if withdrawn else 0
            if self.store.create(_revised(key, revision), text):
                self._keep(key, record, revision)
                return True
            self.fetch(kind, address)
            if self._revisions[key] == withdrawn:
                break
        return self.records.get(key, {}).get("nonce") == nonce

    def put(self, kind: Kind[R], address: str | int, /, **fields: object) -> R:
        """Write a record unless there is one, and return the one that stands."""
        key = self.key(kind, address)
        self.claim(kind, address, **fields)
        return cast(R, self.records[key])

    def append(self, kind: Kind[Record], /, **fields: object) -> None:
        """Write the next numbered record of a kind."""
        number = len(self.every(kind)) + 1
        while not self.claim(kind, number, **fields):
            number += 1

    def _encode(self, record: _Stored) -> str:
        pieces = json_pieces(record, json.JSONEncoder(separators=(",", ":")))
        if self.result_storage and (outline := result_storage.outline(record)):
            stored = result_storage.write(self.result_storage, "".join(pieces))
            pieces = json_pieces(outline | {"stored": stored}, json.JSONEncoder())
        parts = _in_parts(pieces)
        first, second = next(parts), next(parts, None)
        if second is None:
            return first
        # The parts go first, so that a record is either whole or not there.
        prefix, count = f"{self._part}{secrets.token_hex(8)}-", 0
        for part in itertools.chain([first, second], parts):
            self.store.create(f"{prefix}{count}", part)
            count += 1
        return json.dumps({"format": FORMAT, "parts": [prefix, count]})

    def forget(self, kind: str, address: str) -> None:
        """Withdraw a record that should never have been written. Another may follow it."""
        key = self.key(kind, address)
        if key in self.records:
            revision = self._revisions[key] + 1
            marker = {"format": FORMAT, "withdrawn": True}
            self.store.create(_revised(key, revision), json.dumps(marker))
            self._keep(key, marker, revision)

    def void(self, doomed: Iterable[str]) -> None:
        """Forget these addresses and the records about them, so that they run again."""
        if not (chosen := set(doomed)):
            return
        for record in list(self.records.values()):
            address = record["address"]
            if isinstance(address, str) and address.partition("!")[0] in chosen:
                chosen.add(address)
        self.append(Records.VOID, addresses=sorted(chosen))

    def provisional(self) -> set[str]:
        """The keys of work that is reused if it still fits, and else redone unasked."""
        keys: set[str] = set()
        for record in cast("list[_Stored]", self.every(Records.ACCEPT, Records.END)):
            keys.update(record.get("keys", ()))
            keys.difference_update(record.get("confirmed", ()))
        return keys


class PendingRecords:
    """The records of work that the present pass has yet to replay."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.provisional = journal.provisional()
        self.remaining = {
            key: record
            for key, record in journal.current(*WORK).items()
            if not addresses.is_sub_address(record["address"])
        }
        self._within = Counter(
            s for record in self.remaining.values() for s in _scopes(record)
        )
        self._lock = threading.Lock()

    def take(self, kind: Kind[R], address: str) -> R | None:
        """The record at this address, which from now on counts as replayed."""
        with self._lock:
            if record := self.remaining.pop(self._journal.key(kind, address), None):
                self._within.subtract(_scopes(record))
        return cast("R | None", record) or self._journal.get(kind, address)

    def void(self, doomed: Collection[str]) -> None:
        """Void these addresses in the middle of a pass, which will then not replay them."""
        for address, kind in itertools.product(doomed, WORK):
            self.take(kind, address)
        self._journal.void(doomed)

    def has_within(self, scope: str) -> bool:
        return self._within[scope] > 0


def _revised(key: str, revision: int) -> str:
    return f"{key}-r{revision}" if revision else key


def _scopes(record: WorkRecord) -> Iterable[str]:
    return addresses.scopes_around(record["address"] + "/")


def size_as_sent(text: str) -> int:
    """Of JSON in ASCII, which a request escapes once more."""
    return len(text) + text.count('"') + text.count("\\")


def fits(text: str) -> bool:
    return size_as_sent(text) <= VALUE_BYTES


def _in_parts(pieces: Iterable[str]) -> Iterator[str]:
    """Joined, the parts are the joined pieces. Each of them fits."""
    rest = ""
    for piece in pieces:
        text, start = rest + piece, 0
        while not fits(rest := text[start : start + VALUE_BYTES + 1]):
            excess = size_as_sent(rest) - VALUE_BYTES
            # No character takes more than two bytes, so half always fits.
            length = max(len(rest) - excess, VALUE_BYTES // 2)
            yield rest[:length]
            start += length
    yield rest
