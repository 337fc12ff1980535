"""Read and write baseline files: versioned JSON with a fingerprint of its content."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import msgspec

from streamdrift.core.baseline.validation import find_inconsistency
from streamdrift.core.schema.baseline import FrozenBaseline
from streamdrift.errors import InputError

FORMAT = "streamdrift-baseline"
VERSION = 3
MAX_BYTES = 256 << 20

# A baseline is written as the oldest version that has all its keys, which keeps its fingerprint.
_FIRST_VERSION_OF_KEY = {"card": 2, "by_band": 2, "rare": 3}
_READING_ORDER = ("name", "kind", "bins", "binning", "categories", "special")


def fingerprint(text: str | bytes) -> str:
    """Return the SHA-256 of a document without its fingerprint, however it is formatted."""
    document = json.loads(text, parse_int=float)
    document.pop("fingerprint", None)
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def _document(baseline: FrozenBaseline) -> dict[str, Any]:
    """Build the JSON document, with its format, version and fingerprint first."""
    body = msgspec.to_builtins(baseline)
    body["features"] = [
        {key: feature[key] for key in _READING_ORDER if key in feature} | feature
        for feature in body["features"]
    ]
    keys = {key for part in (body, *body["features"]) for key in part}
    head = {"format": FORMAT, "version": max(_FIRST_VERSION_OF_KEY.get(key, 1) for key in keys)}
    return {**head, "fingerprint": fingerprint(msgspec.json.encode(head | body)), **body}


def fingerprint_of(baseline: FrozenBaseline) -> str:
    """Return the fingerprint that the baseline's file would have."""
    return str(_document(baseline)["fingerprint"])


def dumps(baseline: FrozenBaseline) -> str:
    """Return the text of the baseline's file."""
    indented = json.dumps(_document(baseline), indent=2, ensure_ascii=False, allow_nan=False)
    # Hundreds of numbers read better on one line. No JSON string holds a bare line break.
    text = re.sub(r"\[\n[-+\d\s.,e]+\]", lambda row: json.dumps(json.loads(row[0])), indented)
    return text + "\n"


def loads(text: bytes, place: str) -> tuple[FrozenBaseline, str]:
    """Return the baseline and its fingerprint, or refuse a text that is damaged or too new."""
    remedy = "Restore it, or make it again with `streamdrift baseline`."
    try:
        document: Any = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{place} is cut short, or is not a baseline's JSON. {remedy}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{place} is not a baseline. Make one with `streamdrift baseline`.")
    if document.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{place} has format version {document.get('version')!r}, and this release reads "
            f"up to version {VERSION}. Upgrade streamdrift."
        )
    if document.get("fingerprint") != fingerprint(text):
        raise InputError(f"{place} was edited or damaged: its fingerprint does not match. {remedy}")
    try:
        baseline = msgspec.convert(document, FrozenBaseline)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{place} is damaged: {error}. {remedy}") from None
    if fault := find_inconsistency(baseline):
        raise InputError(f"{place} is damaged: {fault}. {remedy}")
    return baseline, document["fingerprint"]


def is_baseline(path: Path) -> bool:
    """Tell whether a file is meant as a baseline, even if it is damaged.

    Its name does not show that, since a name in .json may also hold JSON Lines.
    """
    try:
        with path.open("rb") as file:
            first, more = file.readline(MAX_BYTES), file.read(200)
    except OSError:
        return path.suffix.lower() == ".json"
    return f'"{FORMAT}"'.encode() in first + more or first.strip() == b"{"


def read_baseline(path: Path) -> tuple[FrozenBaseline, str]:
    """Read a baseline's file, and return the baseline and its fingerprint."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, too large for a baseline.")
        return loads(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(
            f"Cannot read the baseline {path}: {error.strerror}. "
            "Make one with `streamdrift baseline`."
        ) from None
