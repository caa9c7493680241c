"""Learned state, kept in API objects whose spec has a `formatVersion`."""

from typing import Any, TypeVar

import msgspec

from trimtab.operator.api.client import APPLY_PATCH, GROUP, OWN_API, VERSION
from trimtab.operator.api.writer import Writer
from trimtab.scoring.errors import InputError
from trimtab.simcore.kube.objects import Meta

_Spec = TypeVar("_Spec")

APPLY_AS_OWNER = {"fieldManager": "trimtab", "force": "true"}


class NewerFormatError(InputError):
    """Written by a later release, and so not ours to change."""


class Stored(msgspec.Struct):
    metadata: Meta
    spec: msgspec.Raw = msgspec.Raw(b"{}")


async def store(writer: Writer, kind: str, name: str, spec: Any, urgent: bool = False) -> None:
    """Create or replace a model, which has no namespace."""
    body = {"apiVersion": f"{GROUP}/{VERSION}", "kind": kind, "metadata": {"name": name}, "spec": spec}
    path = f"{OWN_API}/{kind.lower()}s/{name}"
    await writer.write("model", "PATCH", path, body, APPLY_PATCH, APPLY_AS_OWNER, urgent)


def decode_spec(raw: msgspec.Raw, kind: type[_Spec], known_version: int) -> _Spec:
    """Raises `NewerFormatError`, or `InputError` if the spec is damaged."""
    try:
        version = msgspec.json.decode(raw, type=dict[str, msgspec.Raw]).get("formatVersion", b"0")
        if msgspec.json.decode(version, type=int) > known_version:
            raise NewerFormatError(f"its format is newer than version {known_version}")
        return msgspec.json.decode(raw, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(str(error)) from None
