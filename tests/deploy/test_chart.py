import base64
import re
from importlib.metadata import version

import pytest
import yaml

from trimtab.operator.config import OperatorConfig, PrometheusConfig
from trimtab.sandbox.helm import chart_folder, run_helm
from trimtab.scoring.errors import TrimtabError
from trimtab.scoring.placement.ranking import EXTENDER_WEIGHT

PROMETHEUS = {"source": "prometheus", "prometheus": {"url": "https://prometheus.monitoring:9090"}}


def render(*values, server="v1.34.3", release="trimtab"):
    arguments = ("--namespace", "ops", "--kube-version", server)
    text = run_helm("template", release, chart_folder(), *arguments, values=values)
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def config_of(objects, program):
    return yaml.safe_load(objects["ConfigMap", f"trimtab-{program}"]["data"]["config.yaml"])


def template_of(objects):
    return objects["Deployment", "trimtab"]["spec"]["template"]


@pytest.fixture(scope="module")
def default():
    return render()


def test_the_chart_passes_lint_and_has_the_version_of_the_package():
    run_helm("lint", "--strict", "--kube-version", "1.34.0", chart_folder())
    assert yaml.safe_load((chart_folder() / "Chart.yaml").read_text())["appVersion"] == version("trimtab")


def test_the_scheduler_keeps_every_stock_plugin_and_can_do_without_the_extender(default):
    config = config_of(default, "scheduler")
    assert config["profiles"] == [{"schedulerName": "trimtab"}]
    assert config["percentageOfNodesToScore"] == 0
    assert config["extenders"] == [
        {
            "urlPrefix": f"http://127.0.0.1:{config_of(default, 'operator')['extenderPort']}",
            "filterVerb": "filter",
            "prioritizeVerb": "prioritize",
            "weight": EXTENDER_WEIGHT,
            "nodeCacheCapable": True,
            "ignorable": True,
            "httpTimeout": "200ms",
        }
    ]


def test_the_operator_starts_first_in_a_pod_left_to_the_default_scheduler(default):
    pod = template_of(default)["spec"]
    (operator,) = pod["initContainers"]
    port = config_of(default, "operator")["monitoringPort"]
    assert "schedulerName" not in pod
    assert operator["restartPolicy"] == "Always"
    assert operator["startupProbe"]["httpGet"]["port"] == operator["livenessProbe"]["httpGet"]["port"] == port
    assert operator["startupProbe"]["httpGet"]["path"] == "/startupz"


def test_containers_have_no_privileges_but_kernels_can_be_cached(default):
    pod = template_of(default)["spec"]
    assert pod["securityContext"]["runAsNonRoot"]
    for container in pod["initContainers"] + pod["containers"]:
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
    operator = pod["initContainers"][0]
    cache = next(each["value"] for each in operator["env"] if each["name"] == "NUMBA_CACHE_DIR")
    volume = next(each["name"] for each in operator["volumeMounts"] if each["mountPath"] == cache)
    assert "emptyDir" in next(each for each in pod["volumes"] if each["name"] == volume)


@pytest.mark.parametrize("server", ["v1.33.4", "v1.33.4-eks-1a2b3c", "v1.33.4-gke.100", "v1.33.4+k3s1"])
def test_the_scheduler_image_matches_the_server(server):
    (scheduler,) = template_of(render(server=server))["spec"]["containers"]
    assert scheduler["image"] == "registry.k8s.io/kube-scheduler:v1.33.4"


def test_the_defaults_of_the_chart_are_those_of_the_operator():
    config = OperatorConfig.parse(config_of(render({"usage": PROMETHEUS}), "operator"), "the chart")
    assert config.usage.prometheus == PrometheusConfig(url=PROMETHEUS["prometheus"]["url"])
    assert config.writes_per_second == OperatorConfig().writes_per_second
    assert config.namespace == "ops"


def test_credentials_are_mounted_where_the_operator_looks_for_them():
    secrets = {
        "username": "007",
        "tenant": "true",
        "passwordSecret": {"name": "login"},
        "caSecret": {"name": "roots", "key": "bundle.pem"},
    }
    objects = render({"usage": PROMETHEUS}, {"usage": {"prometheus": secrets}})
    config = OperatorConfig.parse(config_of(objects, "operator"), "the chart").usage.prometheus
    pod = template_of(objects)["spec"]
    volume = next(each for each in pod["volumes"] if "projected" in each)
    mount = next(each for each in pod["initContainers"][0]["volumeMounts"] if each["name"] == volume["name"])
    mounted = {
        f"{mount['mountPath']}/{item['path']}": (source["secret"]["name"], item["key"])
        for source in volume["projected"]["sources"]
        for item in source["secret"]["items"]
    }
    assert mounted == {
        str(config.password_file): ("login", "password"),
        str(config.ca_file): ("roots", "bundle.pem"),
    }
    assert (config.username, config.tenant, config.bearer_token_file) == ("007", "true", None)


def test_a_changed_configuration_restarts_the_pod_but_a_changed_policy_does_not(default):
    assert template_of(render({"scheduler": {"qps": 200}})) != template_of(default)
    shadowed = render({"policy": {"mode": "shadow"}})
    assert template_of(shadowed) == template_of(default)
    assert shadowed["SchedulingPolicy", "default"]["spec"] == {"mode": "shadow"}


def test_monitoring_objects_are_optional_and_take_labels(default):
    wanted = {"enabled": True, "labels": {"release": "stack"}}
    objects = render({"monitoring": {"serviceMonitor": wanted, "prometheusRule": wanted}})
    added = objects.keys() - default.keys()
    assert added == {("ServiceMonitor", "trimtab"), ("PrometheusRule", "trimtab")}
    assert all(objects[key]["metadata"]["labels"]["release"] == "stack" for key in added)


@pytest.mark.parametrize("name", ["pods.trimtab.dev", "jobs.trimtab.dev", "progress.trimtab.dev"])
def test_the_webhook_fails_open_and_trusts_the_certificate_that_the_operator_mounts(default, name):
    webhooks = default["MutatingWebhookConfiguration", "trimtab"]["webhooks"]
    (webhook,) = [each for each in webhooks if each["name"] == name]
    assert (webhook["failurePolicy"], webhook["sideEffects"]) == ("Ignore", "None")
    assert webhook["namespaceSelector"]["matchExpressions"][0]["values"] == ["ops"]
    secret, client = default["Secret", "trimtab-tls"]["data"], webhook["clientConfig"]
    advertised = default["SchedulingPolicy", "default"]["metadata"]["annotations"]
    assert client["caBundle"] == secret["ca.crt"] == advertised["trimtab.dev/api-authority"]
    assert b"trimtab.ops.svc" in base64.b64decode(secret["hosts"])
    ports = {port["name"]: port["targetPort"] for port in default["Service", "trimtab"]["spec"]["ports"]}
    https = config_of(default, "operator")["https"]
    assert client["service"]["port"] == ports["webhook"] == https["webhookPort"]
    assert ports["api"] == https["apiPort"]


def test_the_longest_release_name_gives_valid_names():
    assert all(len(name) <= 63 for _, name in render(release="r" * 53))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replica": 2}, "replica"),
        ({"usage": {"prometheus": {"uri": "http://p"}}}, "uri"),
        ({"usage": {"source": "prometheus"}}, "usage.prometheus.url is needed"),
        ({"usage": {"prometheus": {"url": "http://p"}}}, "set usage.source"),
        ({"scheduler": {"percentageOfNodesToScore": 101}}, "percentageOfNodesToScore"),
        ({"schedulerName": "default-scheduler"}, "default-scheduler is taken"),
    ],
)
def test_a_wrong_value_stops_the_install_and_is_named(values, cause):
    with pytest.raises(TrimtabError, match=re.escape(cause)):
        render(values)


def test_the_history_is_on_an_empty_dir_unless_one_replica_is_given_a_claim(default):
    def history_of(objects):
        pod, folder = template_of(objects)["spec"], config_of(objects, "operator")["historyFolder"]
        (name,) = (m["name"] for m in pod["initContainers"][0]["volumeMounts"] if m["mountPath"] == folder)
        return next(volume for volume in pod["volumes"] if volume["name"] == name)

    claimed = {"history": {"claimName": "waits"}}
    assert "emptyDir" in history_of(default)
    assert history_of(render(claimed))["persistentVolumeClaim"] == {"claimName": "waits"}
    with pytest.raises(TrimtabError, match="needs replicas: 1"):
        render(claimed, {"replicas": 2})
