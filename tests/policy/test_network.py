"""Addresses here are only ever judged, never dialled."""

import ipaddress
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synapse.core.errors import InvalidError
from synapse.policy.network import HostRule, Url, address_refusal, is_allowed


@pytest.mark.parametrize(
    ("rule", "covered", "others"),
    [
        (
            "example.com",
            "example.com EXAMPLE.com.:443",
            "a.example.com example.com:22 xexample.com",
        ),
        ("*.example.com", "a.example.com a.b.example.com", "example.com badexample.com"),
        ("example.com:8443", "example.com:8443", "example.com"),
        ("bücher.example", "xn--bcher-kva.example BÜCHER.example", "bucher.example"),
        ("[::1]:5432", "[0:0::1]:5432", "127.0.0.1:5432"),
        ("*", "a.example", "a.example:22"),
    ],
)
def test_what_a_rule_covers(rule, covered, others):
    urls = {name: Url.parse(f"http://{name}/") for name in f"{covered} {others}".split()}
    rules = [HostRule.parse(rule)]
    assert [
        name for name, url in urls.items() if is_allowed(rules, url.host, url.port)
    ] == covered.split()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a b",
        "a/b",
        "http://a",
        "a:0",
        "a:70000",
        "a*.com",
        "*a.com",
        "a..b",
        "*.",
        "*.10.0.0.1",
    ],
)
def test_a_rule_that_names_no_host_is_refused(text):
    with pytest.raises(InvalidError):
        HostRule.parse(text)


@pytest.mark.parametrize(
    "url",
    [
        "file:///a",
        "http://a@b/",
        "http://0x7f.1/",
        "http://2130706433/",
        "http://[fe80::1%a]/",
        "http://a\\.b/",
    ],
)
def test_an_address_that_could_be_read_two_ways_is_no_url(url):
    with pytest.raises(ValueError):  # noqa: PT011
        Url.parse(url)


def verdicts(address):
    """Under a bare name, a wildcard with the port, and the name with the port."""
    rules = ("a.example", "*.example:443", "a.example:443")
    return [not address_refusal([HostRule.parse(r)], "a.example", 443, address) for r in rules]


@pytest.mark.parametrize(
    ("addresses", "expected"),
    [
        ("93.184.216.34 2606:4700::1 64:ff9b::5db8:d822", [True, True, True]),
        ("127.0.0.1 10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 ::1 fd12::1", [False, False, True]),
        ("::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1", [False, False, True]),
        ("169.254.169.254 ::ffff:169.254.169.254 fd00:ec2::254 100.100.100.200", [False] * 3),
        ("168.63.129.16 0.0.0.0 :: fe80::1 224.0.0.1", [False] * 3),
    ],
)
def test_which_addresses_a_name_may_lead_to(addresses, expected):
    for address in addresses.split():
        assert verdicts(address) == expected, address


@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_changes_nothing(address):
    assert verdicts(str(ipaddress.ip_address(f"::ffff:{address}"))) == verdicts(str(address))


@given(st.text("ab1.:*[]-é%", max_size=12))
def test_a_rule_reads_back_as_it_is_written(text):
    with suppress(InvalidError):
        rule = HostRule.parse(text)
        assert HostRule.parse(str(rule)) == rule
