import pytest

from trimtab.sandbox.api import ApiError

pytestmark = pytest.mark.e2e


def test_a_changed_policy_applies_without_a_restart(cluster, pair):
    assert cluster.set_policy({"mode": "shadow"})["status"] == "True"
    assert cluster.choice() == pair.hot
    assert cluster.set_policy({"mode": "active"})["status"] == "True"
    assert cluster.choice() == pair.cool


def test_an_invalid_policy_is_refused_in_its_status_and_the_last_good_one_kept(cluster, pair):
    cluster.set_policy({"mode": "shadow"})
    verdict = cluster.set_policy({"mode": "active", "capacity": {"disk": "fast"}})
    assert verdict["status"] == "False"
    assert "capacity.disk" in verdict["message"]
    assert cluster.choice() == pair.hot  # neither the new mode nor the default one


def test_the_api_server_itself_refuses_what_the_schema_rules_out(cluster):
    with pytest.raises(ApiError, match="spec.mode"):
        cluster.release.set_policy({"mode": "loud"})
