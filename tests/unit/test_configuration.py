import json
import shlex

import pytest

from kubevitals.cli.settings import Sources, load_settings
from kubevitals.config.errors import ConfigError
from kubevitals.core import limits
from lab.exporter import check, run
from lab.network import free_port

CLEAN = """\
interval: 1m30s
expect: [kube-scheduler]
components:
  - {name: coredns, selector: "k8s-app in (kube-dns, dns), !beta", port: 8181, path: /ready, scheme: http}
  - {name: gateway, urls: ["https://gateway.example/healthz"], tls: {ca_file: ca.crt}}
etcd:
  overrides: ["/events#https://a:2379;https://b:2379"]
  tls: {ca_file: null}
"""


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        path = tmp_path / "kubevitals.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(Sources(config_file=path, **flags))

    return load


def test_values_are_read_and_paths_start_from_the_file(load, tmp_path):
    settings = load(CLEAN)

    assert (settings.interval, settings.timeout, settings.components[0].port) == (90, 3, "8181")
    assert settings.components[1].tls.ca_file == tmp_path / "ca.crt"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        f"---\n{CLEAN}\n---\n",
        CLEAN.replace("interval: 1m30s", "Interval: 90S")
        .replace("ca_file", "caFile")
        .replace("http}", "HTTP}"),
        CLEAN + "timeout:\n",
    ],
)
def test_file_as_people_save_it_reads_as_the_clean_one(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize("empty", ["", "# nothing yet\n", "---\n"])
def test_empty_file_gives_the_defaults(load, empty):
    assert load(empty) == load_settings(Sources())


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("intervall: 5s", "line 1: intervall: unknown key; did you mean interval?"),
        ("interval: 5", "interval: '5' is not a duration; give a number and a unit"),
        ("interval: 0s", "interval must be at least 100ms"),
        ("interval: [1s]", "interval: Expected a single value"),
        ("interval: 1s\nINTERVAL: 2s", "line 2: INTERVAL: this key is given twice"),
        ("etcd:\n\tservers: []", "line 2: not valid YAML.*spaces, not tabs"),
        ("interval: 1s\n---\ntimeout: 1s", "several YAML documents"),
        ("```yaml\ninterval: 1s\n```", "remove the Markdown fence"),
        ("interval:\u00a01s\ntimeout: 1s", "no-break space"),
        ("- a\n- b", "Expected `object`, got `array`"),
        (b"# caf\xe9\n", "not UTF-8 text"),
        ("components: [{name: x}]", r"components\[0\]: give exactly one of selector, service and urls"),
        ("components: [{name: X Y, selector: a}]", "must be lower-case"),
        ("components: [{name: x, selector: 'a: b'}]", "is not a label selector"),
        ("components: [{name: x, selector: a, port: 70000}]", "neither a number from 1 to 65535"),
        ("components: [{name: x, selector: a, scheme: ftp}]", "use one of http, https"),
        ("components: [{name: x, urls: ['x:80']}]", "is not a URL"),
        ("components: [{name: x, selector: a}, {name: x, selector: b}]", "two are named x"),
        ("etcd: {tls: {cert_file: a}}", "etcd.tls: a client certificate needs both"),
        ("etcd: {servers: ['https://a:1;https://b:1']}", "separated by commas"),
        ("etcd: {overrides: ['/events#https://a:2379,https://b:2379']}", "separated by semicolons"),
        ("etcd: {servers: ['https://[::1]@a[::st]:2379']}", "is not an address"),
        ("etcd: {servers: ['https://a:0']}", "is not an address"),
        ("components: [{name: x, urls: ['https://[::1]@a[::st]/']}]", "is not a URL"),
        ("components: [{name: x, urls: ['https://a:0/']}]", "is not a URL"),
        ("etcd: {overrides: ['events#https://a:2379']}", "is not group/resource#url;url"),
        pytest.param("#" * (limits.CONFIG_BYTES + 1), "larger than the limit of 1 MiB", id="size"),
        pytest.param("expect: " + "[" * 100_000, "nested deeper|nesting depth", id="depth"),
        pytest.param("expect: " + "[" * 40 + "]" * 40, "deeper than the limit of 32", id="nesting"),
        pytest.param("expect: &a [*a]", "nested deeper than the limit", id="cycle"),
        pytest.param(
            "expect:\n" + "".join(f"  {line}\n" for line in BOMB.splitlines()), "more values than", id="bomb"
        ),
    ],
)
def test_bad_file_is_refused_with_its_cause(load, content, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load(content)


def test_flags_beat_the_file(load):
    settings = load(CLEAN, etcd_servers_overrides=("/pods#http://c:1",))

    assert settings.etcd.overrides == ("/pods#http://c:1",)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (
            ["check", "--etcd-servers-overrides=/events#https://a:2379,https://b:2379"],
            "separated by semicolons",
        ),
        (["check", "--etcd-servers=https://me:s3cret@:x"], "is not an address"),
        (["check", "--etcd-servers=a:1", "--etcd-cafile=/no/ca"], "cannot read /no/ca"),
        (["check", "--kubeconfig=/no/file"], "cannot read /no/file"),
        (["check", "-o", "xml"], "table"),
        (["check"], "no cluster found"),
        (["serve", "--etcd-servers=127.0.0.1:1", "--web.listen-address=10370"], "is not host:port"),
        (["config", "check", "/"], "Is a directory"),
        (["serve", "--etcd-servers=127.0.0.1:1", "--web.config.file=/no/web"], "cannot read /no/web"),
        (["chek"], "No such command"),
    ],
)
def test_bad_usage_exits_64_without_a_traceback(arguments, complaint):
    result = run(*arguments)

    assert (result.returncode, result.stdout) == (64, "")
    assert complaint in result.stderr
    assert "Traceback" not in result.stderr
    assert "s3cret" not in result.stderr


def test_config_check_accepts_a_good_file(tmp_path):
    (tmp_path / "good.yaml").write_text("interval: 10s")

    assert run("config", "check", tmp_path / "good.yaml").returncode == 0


def test_with_no_cluster_what_is_expected_is_unknown_and_stores_are_still_checked(tmp_path):
    (tmp_path / "file").write_text("expect: [kube-scheduler]")

    status = check(f"--config.file={tmp_path}/file", f"--etcd-servers=http://127.0.0.1:{free_port()}")

    assert (status.states, status.exit_status) == ({"kube-scheduler": "unknown", "etcd-main": "unhealthy"}, 2)


@pytest.mark.parametrize("style", ["logfmt", "json"])
def test_debug_log_has_each_probe_with_fields(style):
    address = f"127.0.0.1:{free_port()}"

    lines = run(
        "check", f"--etcd-servers=http://{address}", "--log.level=debug", f"--log.format={style}"
    ).stderr.splitlines()

    records = [
        json.loads(line) if style == "json" else dict(each.split("=", 1) for each in shlex.split(line))
        for line in lines
    ]
    wanted = {"component": "etcd-main", "address": address, "result": "refused"}
    assert any(wanted.items() <= record.items() for record in records)
