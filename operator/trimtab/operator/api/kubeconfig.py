"""Which cluster to talk to, and as whom."""

import os
from pathlib import Path
from typing import Any

import kubernetes
import yaml

from trimtab.scoring.errors import TrimtabError

_REFUSED = (kubernetes.config.ConfigException, yaml.YAMLError, OSError)
_MISSHAPEN = (TypeError, AttributeError, ValueError)  # the library takes any file for a mapping in UTF-8


def login(context: str | None, kubeconfig: Path | None) -> Any:
    """A client's configuration: as the pod's service account, or else from the kubeconfig."""
    configuration, files = kubernetes.client.Configuration(), _files(kubeconfig)
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ and files is None and not context:
            kubernetes.config.load_incluster_config(configuration)
        else:
            kubernetes.config.load_kube_config(files, context, configuration)
    except _REFUSED as error:
        raise TrimtabError(f"cannot log in to a cluster: {error}") from None
    except _MISSHAPEN as error:
        where = files or kubernetes.config.KUBE_CONFIG_DEFAULT_LOCATION
        raise TrimtabError(f"cannot log in to a cluster: {where} is not a kubeconfig: {error}") from None
    return configuration


def context_names() -> list[str]:
    return list(_namespaces()[0])


def namespace_of(context: str | None) -> str:
    """The namespace that kubectl would use."""
    by_context, current = _namespaces()
    return str(by_context.get(context if context in by_context else current) or "default")


def _namespaces() -> tuple[dict[Any, Any], Any]:
    """That of each context, and the current context. A kubeconfig of several clusters need not have one."""
    try:
        files = _files(None) or kubernetes.config.KUBE_CONFIG_DEFAULT_LOCATION
        merged = kubernetes.config.kube_config.KubeConfigMerger(files).config
        contexts = [each.value for each in merged["contexts"]] if merged else []
        by_context = {each["name"]: (each.get("context") or {}).get("namespace") for each in contexts}
        return by_context, merged.safe_get("current-context") if merged else None
    except (*_REFUSED, *_MISSHAPEN, KeyError):  # logging in says what is wrong
        return {}, None


def _files(chosen: Path | None) -> str | None:
    return str(chosen) if chosen else os.environ.get("KUBECONFIG")
