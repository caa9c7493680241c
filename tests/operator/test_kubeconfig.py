import pytest

from trimtab.operator.api.client import Api
from trimtab.operator.api.kubeconfig import context_names, namespace_of
from trimtab.scoring.errors import TrimtabError


@pytest.fixture
def kubeconfig(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    return tmp_path / "config"


@pytest.mark.parametrize("content", [b"", b"a token", b"- a list", b"\xff\xfe", b"contexts: null"])
def test_a_file_that_is_no_kubeconfig_is_refused_with_the_cause(kubeconfig, content):
    kubeconfig.write_bytes(content)
    assert (context_names(), namespace_of(None)) == ([], "default")
    with pytest.raises(TrimtabError, match="cannot log in"):
        Api.connect()


@pytest.mark.parametrize(("current", "namespace"), [("current-context: a", "shop"), ("", "default")])
def test_the_namespace_is_that_of_the_chosen_or_the_current_context(kubeconfig, current, namespace):
    kubeconfig.write_text(
        f"contexts: [{{name: a, context: {{namespace: shop}}}}, {{name: b, context: }}]\n{current}"
    )
    assert context_names() == ["a", "b"]
    assert [namespace_of(context) for context in ("a", "b", None)] == ["shop", "default", namespace]
