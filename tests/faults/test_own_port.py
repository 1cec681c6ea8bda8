"""--web.config.file, on the real command."""

import json
import shutil
import socket
import ssl

import bcrypt
import httpx
import pytest

from lab.exporter import Exporter, run
from lab.network import Network
from lab.pki import Authority
from lab.waiting import wait_for

SOMETHING = "--etcd-servers=http://127.0.0.1:1"
HASH = bcrypt.hashpw(b"s3cret", bcrypt.gensalt(4)).decode().replace("$2b$", "$2y$")


def get(exporter, path, ca, client=None, **options):
    context = ssl.create_default_context(cafile=ca.cert)
    if client:
        context.load_cert_chain(client.cert, client.key)
    return httpx.get(f"https://{exporter.address}{path}", verify=context, **options).status_code


@pytest.fixture
def guarded(tmp_path):
    ca = Authority(tmp_path)
    ca.issue("server", "127.0.0.1")
    with Network() as network:

        def start(tls=(), **more):
            settings = {
                "tls_server_config": {"cert_file": "server.crt", "key_file": "server.key", **dict(tls)},
                **more,
            }
            (tmp_path / "web.yaml").write_text(json.dumps(settings))
            exporter = Exporter(network, SOMETHING, f"--web.config.file={tmp_path}/web.yaml")
            wait_for(lambda: get(exporter, "/-/ready", ca) == 200, exporter.process.output)
            return exporter, ca

        yield start


def test_password_guards_all_but_our_own_probes(guarded, tmp_path):
    exporter, ca = guarded(basic_auth_users={"Prom": HASH})
    attempts = [("Prom", "s3cret"), ("Prom", "wrong"), ("other", "s3cret"), ("Prom", "x" * 200), None]

    assert [get(exporter, "/metrics", ca, auth=auth) for auth in attempts] == [200, 401, 401, 401, 401]
    assert get(exporter, "/", ca, headers={"Authorization": "Basic \t!"}) == 401
    assert get(exporter, "/-/healthy", ca) == 200

    (tmp_path / "web.yaml").write_text("")
    wait_for(
        lambda: get(exporter, "/metrics", ca) == 401 and "keeping the old web" in exporter.process.output()
    )


def test_client_certificates_guard_all_but_our_own_probes(guarded, tmp_path):
    tls = {
        "client_ca_file": "ca.crt",
        "client_auth_type": "RequireAndVerifyClientCert",
        "client_allowed_sans": ["prom"],
    }
    exporter, ca = guarded(tls)

    clients = [ca.issue("a", "prom"), ca.issue("b", "other"), None]
    assert [get(exporter, "/metrics", ca, client) for client in clients] == [200, 403, 403]
    assert get(exporter, "/-/healthy", ca) == 200
    with pytest.raises(httpx.TransportError):
        get(exporter, "/metrics", ca, Authority(tmp_path / "stranger").issue("c", "prom"))


def test_renewed_certificate_and_client_ca_are_picked_up_but_not_half_of_one(guarded, tmp_path):
    shutil.copy(Authority(tmp_path / "old").cert, tmp_path / "clients.crt")
    exporter, old = guarded(
        {"client_ca_file": "clients.crt", "client_auth_type": "RequireAndVerifyClientCert"}
    )
    new = Authority(tmp_path / "new")
    renewed = new.issue("server", "127.0.0.1")

    shutil.copy(renewed.cert, tmp_path)
    wait_for(lambda: get(exporter, "/-/ready", old) == 200 and "not a matching" in exporter.process.output())
    shutil.copy(renewed.key, tmp_path)
    shutil.copy(new.cert, tmp_path / "clients.crt")

    wait_for(lambda: get(exporter, "/metrics", new, new.issue("client")) == 200)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("tls_server_config: {cert_file: a, key_file: b, cipher_suites: [x]}", "X is not supported"),
        ("tls_server_config: {cert: a, key: b, client_auth_type: RequireAnyClientCert}", "is not supported"),
        (
            "tls_server_config: {cert_file: a, key_file: b, client_ca_file: c}",
            "client_auth_type that verifies",
        ),
        ("tls_server_config: {cert_file: a, key_file: b}", "cannot read"),
        ("basic_auth_users: {me: s3cret}", "must be a bcrypt hash"),
        ("basic_auth_users: {me: }", "must be a bcrypt hash"),
    ],
)
def test_what_we_do_not_support_is_an_error(tmp_path, text, complaint):
    (tmp_path / "web.yaml").write_text(text)

    result = run(
        "serve", SOMETHING, "--web.listen-address=127.0.0.1:0", f"--web.config.file={tmp_path}/web.yaml"
    )

    assert (result.returncode, complaint in result.stderr, "s3cret" in result.stderr) == (64, True, False), (
        result.stderr
    )


def negotiated(exporter, ca, ciphers="DEFAULT", curve=None):
    context = ssl.create_default_context(cafile=ca.cert)
    context.set_ciphers(ciphers)
    if curve:
        context.set_ecdh_curve(curve)
    with socket.create_connection(exporter.address.split(":")) as plain:
        try:
            return context.wrap_socket(plain, server_hostname="127.0.0.1").cipher()[0]
        except OSError:
            return None


def test_cipher_suites_are_honoured(guarded):
    suites = ["TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "TLS_AES_128_GCM_SHA256"]
    tls = {"cipher_suites": suites, "max_version": "TLS12", "prefer_server_cipher_suites": False}
    exporter, ca = guarded(
        {**tls, "client_auth_type": "VerifyClientCertIfGiven"}, http_server_config={"http2": True}
    )

    assert negotiated(exporter, ca) == "ECDHE-ECDSA-AES256-GCM-SHA384"
    assert negotiated(exporter, ca, "ECDHE-ECDSA-AES128-GCM-SHA256") is None


def test_curves_and_the_rate_limit_are_honoured(guarded):
    tls = {
        "min_version": "TLS13",
        "curve_preferences": ["CurveP521"],
        "client_auth_type": "RequestClientCert",
    }
    exporter, ca = guarded(tls, rate_limit={"interval": "1h", "burst": 2})

    assert [bool(negotiated(exporter, ca, curve=curve)) for curve in ("secp521r1", "secp384r1")] == [
        True,
        False,
    ]
    paths = ["/metrics"] * 3 + ["/-/healthy"]
    assert [get(exporter, path, ca) for path in paths] == [200, 200, 429, 200]


def test_web_config_that_guards_nothing_is_a_warning(tmp_path):
    (tmp_path / "web.yaml").write_text("")
    with Network() as network:
        exporter = Exporter(network, SOMETHING, f"--web.config.file={tmp_path}/web.yaml")

        wait_for(lambda: exporter.get("/metrics").is_success)
        assert "the port is open to anyone" in exporter.process.output()
