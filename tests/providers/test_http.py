import ssl

import pytest
import trustme

from harness import KEY, call, http, say


@pytest.fixture
def company(synapse, model, tmp_path):
    """A gateway that only the proxy can reach, with a certificate from a private authority."""
    authority = trustme.CA()
    model.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("gateway.invalid").configure_cert(model.tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    synapse.env["SYNAPSE_BASE_URL"] = "https://gateway.invalid/v1"
    return str(tmp_path / "ca.pem")


def test_a_proxy_and_a_company_ca_carry_the_run_on_one_connection(synapse, model, company):
    synapse.env["SSL_CERT_FILE"] = company
    synapse.play(*[call("read_file", path="README.md")] * 2)
    assert (model.tunnels, len(model.requests)) == (["gateway.invalid:443"], 3)


def test_an_unknown_ca_fails_at_once_and_gets_no_key(synapse, model, company):
    result = synapse.exec("go")
    assert (result.exit_code, result.error["kind"], model.requests) == (1, "tls", [])
    assert "SSL_CERT_FILE" in result.error["hint"]


def test_a_missing_ca_file_is_bad_configuration(synapse, company):
    synapse.env["SSL_CERT_FILE"] = company + ".missing"
    assert synapse.exec("go").exit_code == 2


def test_a_query_in_the_base_url_is_kept(synapse, model):
    synapse.env |= {"SYNAPSE_BASE_URL": f"{model.url}?api-version=1", "SYNAPSE_PROTOCOL": "gemini"}
    model.script(say("Done."))
    synapse.exec("go", "-m", "models/a b/../c")
    path = "/v1/models/a%20b%2F..%2Fc:streamGenerateContent?alt=sse&api-version=1"
    assert model.requests[0].path == path


@pytest.mark.parametrize("command", [["exec", "go"], ["provider", "test"], ["provider", "models"]])
def test_no_part_of_an_echoed_key_is_shown_or_stored(synapse, model, command):
    synapse.env["SYNAPSE_DEBUG"] = "1"
    model.script(http(401, {"error": {"message": f"{KEY} " * 200}}))
    ran = synapse.run(*command, "--json")
    assert (ran.code, "Traceback" in ran.stderr) == (1, True)
    assert KEY[:6] not in ran.stdout + ran.stderr + str(synapse.stored())
