"""smc_pnet's command line and files. The unit tests have the grammar, and the lab the effect."""

import pytest

from support.paths import tool

ROWS = "NET1 eth0 n/a 255\nNET1 n/a rxe0 1\nNET2 n/a rxe0 2\n"


@pytest.fixture
def filled(host):
    host.tool("smc_pnet", "-a", " net1 ", "-I", "eth0", "-D", "rxe0")
    host.tool("smc_pnet", "Net2", "--ibport", "2", "--add", "--ibdevice=rxe0")
    return host


def test_entries_are_listed_filtered_deleted_and_flushed(filled):
    assert filled.tool("smc_pnet").stdout == ROWS
    assert filled.tool("smc_pnet", "-s", "net2", "--json").json() == [
        {"pnet_id": "NET2", "interface": None, "device": "rxe0", "port": 2, "net": filled.cookie}]
    filled.tool("smc_pnet", "-d", "net1")
    assert filled.tool("smc_pnet").stdout == "NET2 n/a rxe0 2\n"
    filled.tool("smc_pnet", "-f")
    assert filled.tool("smc_pnet", "--json").json() == []


def test_each_namespace_has_its_own_table(pair):
    pair.server.tool("smc_pnet", "-a", "A", "-I", "eth0")
    pair.client.tool("smc_pnet", "-a", "B", "-I", "eth0")
    assert pair.server.tool("smc_pnet").stdout == "A eth0 n/a 255\n"
    assert sorted(pair.server.tool("smc_pnet", "--all-namespaces").stdout.splitlines()) == [
        f"A eth0 n/a 255 {pair.server.cookie} {pair.server.name}",
        f"B eth0 n/a 255 {pair.client.cookie} {pair.client.name}"]


def test_a_refused_command_says_why_and_changes_nothing(filled):
    bad = filled.network.directory / "bad"
    bad.write_text("NET3 eth3\nNET4 eth4 rxe4 3\n")
    for arguments, status, words in [
        (["-a", "NET3", "-I", "eth9", "-D", "rxe0"], 1, "port 1 of rxe0 already has PNET id NET1"),
        (["-a", "NET 3", "-I", "eth9"], 2, "1 to 16 letters or digits"),
        (["-a", "N" * 17, "-I", "eth9"], 2, "1 to 16 letters or digits"),
        (["-a", "NET3", "-I", "e" * 16], 2, "1 to 15 characters"),
        (["-a", "NET3", "-D", "rxe3", "-P", "3"], 2, "from 1 to 2"),
        (["-a", "NET3"], 2, "--interface, --ibdevice or both"),
        (["-a", "-f"], 2, "only one of"),
        (["-d", "NET3"], 1, "no PNET id NET3"),
        (["--import", bad], 1, f"{bad}: line 2: the port must be 1 or 2"),
        (["--import", bad.parent], 1, "Is a directory"),
        (["--import", "-"], 1, "standard input is empty"),
        (["--export", bad / "below"], 1, "Not a directory"),
    ]:
        refused = filled.tool("smc_pnet", *arguments, check=False)
        assert (refused.returncode, refused.stderr.count("\n")) == (status, 1), arguments
        assert words in refused.stderr
    assert filled.tool("smc_pnet").stdout == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_spreadsheet_imports_in_each_encoding_that_has_a_mark(host, encoding):
    sheet = "\ufeffRéseaux\t\t\r\nID\tInterface\tDevice\tPort\r\nNET1\teth0\trxe0\t\r\nNET2\t\trxe0\t2\r\n"
    host.tool("smc_pnet", "--import", "-", stdin=sheet.encode(encoding))
    assert host.tool("smc_pnet").stdout == ROWS


def test_two_words_are_an_entry_if_the_second_is_an_interface(host):
    host.tool("smc_pnet", "--import", "-", stdin=b"local lo\n")
    assert host.tool("smc_pnet").stdout == "LOCAL lo n/a 255\n"


def test_a_file_in_doubt_is_refused_and_changes_nothing(filled):
    for content, words in [
        (b"PNET table\nNET3 eth3\n", "line 1: 'PNET' may start a title"),
        (b"NET3\teth3\nNET3\t\tmlx5_1\n", "line 2: the gap before 'mlx5_1' may be an empty field"),
        ("NET3 eth3\nNET4 eth4".encode("utf-16")[:-1], "line 2: not valid UTF-16"),
        ("NET3 eth3\n".encode("utf-16-le"), "line 1: a NUL byte"),
        (b"\xef\xbb\xbf\r\n,,,\r\n", "standard input is empty"),
    ]:
        refused = filled.tool("smc_pnet", "--import", "-", stdin=content, check=False)
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1), content
        assert words in refused.stderr
    assert filled.tool("smc_pnet").stdout == ROWS


def test_an_exported_table_imports_elsewhere_with_odd_names_intact(filled):
    odd = 'e#,"\x1b[1m\\é'
    filled.tool("smc_pnet", "-a", "ODD", "-I", odd)
    saved = filled.network.directory / "saved"
    filled.tool("smc_pnet", "--export", saved)
    other = filled.network.host()
    other.tool("smc_pnet", "-a", "OLD", "-I", "eth0")
    other.tool("smc_pnet", "--import", "-", stdin=saved.read_bytes())
    assert other.tool("smc_pnet").stdout == ROWS + r"ODD e\x23\x2c\x22\x1b[1m\x5c\xc3\xa9 n/a 255" + "\n"
    assert other.tool("smc_pnet", "--json", "odd").json()[0]["interface"] == odd


def test_writers_at_the_same_time_lose_no_entry(host):
    writers = [host.start([tool("smc_pnet"), "-a", "NET", "-I", f"eth{number}"]) for number in range(12)]
    for writer in writers:
        writer.wait()
    assert len(host.tool("smc_pnet", "--json").json()) == 12


def test_a_table_of_a_later_release_is_named_and_can_be_replaced(filled):
    stored = next(filled.network.rundir.glob("*/pnet-*"))
    stored.write_text(stored.read_text().replace("version 1", "version 2"))
    assert "has version 2, and this release reads up to 1" in filled.tool("smc_pnet", check=False).stderr
    filled.tool("smc_pnet", "--flush")
    assert filled.tool("smc_pnet").stdout == ""
