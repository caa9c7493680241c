"""Learned state, kept in API objects whose spec has a `formatVersion`."""

from typing import TypeVar

import msgspec

from trimtab.scoring.errors import InputError
from trimtab.simcore.kube.objects import Meta

_Spec = TypeVar("_Spec")

APPLY_AS_OWNER = {"fieldManager": "trimtab", "force": "true"}


class NewerFormatError(InputError):
    """Written by a later release, and so not ours to change."""


class Stored(msgspec.Struct):
    metadata: Meta
    spec: msgspec.Raw = msgspec.Raw(b"{}")


def decode_spec(raw: msgspec.Raw, kind: type[_Spec], known_version: int) -> _Spec:
    """Raises `NewerFormatError`, or `InputError` if the spec is damaged."""
    try:
        version = msgspec.json.decode(raw, type=dict[str, msgspec.Raw]).get("formatVersion", b"0")
        if msgspec.json.decode(version, type=int) > known_version:
            raise NewerFormatError(f"its format is newer than version {known_version}")
        return msgspec.json.decode(raw, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(str(error)) from None
