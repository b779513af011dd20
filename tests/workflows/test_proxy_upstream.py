"""Chaining to the caller's proxy, whose credentials stay outside."""

import base64

import pytest

from harness.lab import OTHER_PUBLIC, PUBLIC, lab  # noqa: F401
from harness.proxy import Inside, allow, setting
from harness.servers import greet, read_all, read_exactly, read_head

pytestmark = pytest.mark.variants("t1")

PASSWORD = "fake-pass-91c4"
LOGIN = base64.b64encode(f"us@er:{PASSWORD}".encode()).decode()
URL = f"http://us%40er:{PASSWORD}@corporate.test:3128"
ENV = {"https_proxy": URL, "HTTP_PROXY": URL}


@pytest.fixture
def heads(lab):
    """What a stand-in for the corporate proxy was asked. Its refusals quote the request."""
    seen = []

    def handle(connection):
        seen.append(head := read_head(connection).decode())
        if LOGIN not in head or "refused" in head:
            connection.sendall(f"HTTP/1.1 407 {LOGIN}\r\n\r\n{head}".encode())
        elif head.startswith("CONNECT"):
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nreached\n")
        else:
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")

    lab.dns.names["corporate.test"] = ["127.0.0.1"]
    lab.tcp("127.0.0.1", 3128, handle)
    return seen


def test_case_14_the_allowlist_is_checked_and_then_the_upstream_is_used(cage, lab, heads):
    inside = Inside(cage, *allow("*.a.test"), env=ENV)
    assert inside.ask(b"evil.test:443").startswith("HTTP/1.1 403 ")
    assert b" 403 " in read_head(inside.send(b"TRACE http://www.a.test/ HTTP/1.1\r\nMax-Forwards: 0\r\n\r\n"))
    assert heads == []
    assert read_all(inside.tunnel("WWW.a.test:443")) == read_all(inside.socks(b"www.a.test", 443)[1]) == b"reached\n"
    assert read_all(inside.send(b"GET http://www.a.test/x HTTP/1.0\r\n\r\n")).endswith(b"\r\n\r\nhi")
    login = f"Proxy-Authorization: Basic {LOGIN}\r\n"
    assert heads == [f"CONNECT www.a.test:443 HTTP/1.1\r\nHost: www.a.test:443\r\n{login}\r\n"] * 2 + [
        f"GET http://www.a.test/x HTTP/1.0\r\nHost: www.a.test\r\n{login}Connection: close\r\n\r\n"]
    assert {name for name, _ in lab.dns.asked} == {"corporate.test"}


@pytest.mark.parametrize("source", ["environment", "flag", "file"])
def test_the_credentials_show_nowhere(world, cage, heads, source):
    flags = allow("*.a.test") + (setting(upstream=URL) if source == "flag" else [])
    env = ENV if source == "environment" else {}
    if source == "file":
        world.write("~/.config/cagestack/config.yaml", f"version: 1\nstack:\n  - module: proxy\n    upstream: {URL}\n")
    inside = Inside(cage, *flags, env=env)
    shown = [read_all(inside.send(request)).decode() for request in
             (b"CONNECT refused.a.test:443 HTTP/1.1\r\n\r\n", b"GET http://refused.a.test/ HTTP/1.1\r\n\r\n")]
    assert all("the upstream proxy answered 407" in reply for reply in shown) and LOGIN in heads[0]
    shown += [inside.finish()[0], inside.report.read_text()]
    shown.append(cage.sh("env; cat /proc/*/environ /proc/*/cmdline; true", flags=flags, env=env).ok().stdout)
    for arguments in (["explain"], ["explain", "--json"]):
        result = world.cagestack(*arguments, *cage.flags, *flags, env=env).ok()
        shown += [result.stdout, result.stderr]
    assert [text for text in shown if PASSWORD in text or LOGIN in text] == []


@pytest.mark.parametrize("place", ["body", "head"])
def test_no_error_page_brings_the_credentials_in(cage, lab, place):
    def quote(connection):
        page = read_head(connection).hex()
        field = f"Rejected: Basic {LOGIN}" if place == "head" else "Retry-After: 7"
        connection.sendall(f"HTTP/1.1 400 Bad\r\n{field}\r\nContent-Length: {len(page)}\r\n\r\n{page}".encode())

    def fetch(url):
        inside = Inside(cage, *allow("a.test"), env={"http_proxy": url})
        return read_all(inside.send(b"GET http://a.test/ HTTP/1.0\r\n\r\n")).decode()

    lab.dns.names["corporate.test"] = ["127.0.0.1"]
    lab.tcp("127.0.0.1", 3128, quote)
    reply = fetch(URL)
    assert LOGIN not in reply and LOGIN.encode().hex() not in reply
    assert reply.startswith("HTTP/1.1 502 " if place == "head" else "HTTP/1.1 400 Bad\r\nRetry-After: 7\r\n")
    assert b"a.test".hex() in fetch("http://corporate.test:3128")


def test_the_credentials_cannot_be_passed_or_quoted(cage):
    results = [cage.refuses("credentials", flags=[*allow("a.test"), "--env", "https_proxy"], env=ENV),
               cage.refuses("only http://", flags=allow("a.test"), env={"https_proxy": URL.replace("http", "https")}),
               cage.refuses("the port", flags=allow("a.test") + setting(upstream=URL + "0000")),
               cage.run("env", flags=["--net", "host"], env=ENV).ok()]
    assert [result for result in results if PASSWORD in result.stdout + result.stderr] == []


def test_exceptions_connect_directly(cage, lab, heads):
    lab.dns.names.update({"x.in.test": [PUBLIC], "also.test": [PUBLIC]})
    direct = [lab.tcp(PUBLIC, 443), lab.tcp(OTHER_PUBLIC, 443)]
    entries = allow("*.in.test", "also.test", "main.test", "11.0.0.0/24")
    inside = Inside(cage, *entries, *setting(direct="also.test"), env={**ENV, "no_proxy": " .in.test , 11.0.0.2/31"})
    for host in ("x.in.test", "also.test", OTHER_PUBLIC, "main.test", PUBLIC):
        assert inside.tunnel(f"{host}:443").recv(99) == b"reached\n"
    assert [head.split()[1] for head in heads] == ["main.test:443", f"{PUBLIC}:443"]
    assert Inside(cage, *entries, *setting(upstream="none"), env=ENV).tunnel(f"{PUBLIC}:443").recv(99) == b"reached\n"
    assert [len(server.connections) for server in direct] == [3, 1]


def test_a_socks_upstream(cage, lab):
    script = [(b"\5\2\0\2", b"\5\2"), (b"\1\4user\2pw", b"\1\0"), (b"\5\1\0\3\6a.test\1\xbb", b"\5\0\0\1" + bytes(6))]
    seen = []

    def handle(connection):
        for expected, answer in script:
            seen.append(read_exactly(connection, len(expected)))
            connection.sendall(answer)
        greet(connection)

    lab.tcp("127.0.0.1", 1080, handle)
    inside = Inside(cage, *allow("a.test"), env={"ALL_PROXY": "socks5h://user:pw@127.0.0.1"})
    assert inside.tunnel("a.test:443").recv(99) == b"reached\n"
    assert seen == [expected for expected, _ in script]
