"""With the option on, peers and paths that do not play along end on working TCP."""

import signal

import pytest

from lab.interop.scenes import closes, echo, program

SMALL = ("--bytes", 1000)


def test_a_plain_server_and_a_plain_client(strangers):
    client, server = strangers
    assert closes(echo(client, server, 7000, *SMALL, plain=server)[0]) == ["PEER_NO_SMC"]
    assert closes(echo(client, server, 7001, *SMALL, plain=client)[1]) == ["PEER_NO_SMC"]


def test_a_server_that_mirrors_options(option_guest):
    option_guest.sh("modprobe tun")
    space = option_guest.namespace("mirror")
    mirror = space.start(program("mirror_server"))
    mirror.wait_output("ready")
    calling = space.run(["socat", "-t", 30, "-", "TCP:192.0.2.129:7"], stdin="hello", smc=True)
    assert (calling.stdout, mirror.wait().stdout) == ("hello", "ready\nb'hello'\n")
    [event] = calling.events("fallback")
    assert event["why"] == "PEER_NO_SMC" and "mirror" in event["detail"]


@pytest.mark.parametrize("hook", ["input", "output"])
def test_a_path_that_strips_options_in_one_direction(strangers, hook):
    client, server = strangers
    server.run(["nft", "-f", "-"], stdin=f"""table inet path {{
        chain strip {{ type filter hook {hook} priority 0; reset tcp option 254; }}; }}""")
    assert [closes(end) for end in echo(client, server, 7000, *SMALL)] == [["PEER_NO_SMC"]] * 2


def test_syn_cookies(strangers):
    client, server = strangers
    server.sh("sysctl -w net.ipv4.tcp_syncookies=2")
    assert [closes(end) for end in echo(client, server, 7000, *SMALL)] == [["PEER_NO_SMC"]] * 2


def test_fast_open(strangers):
    client, server = strangers
    server.sh("sysctl -w net.ipv4.tcp_fastopen=0x403")
    server.serve(["socat", "TCP-LISTEN:7000,fork", "PIPE"], 7000, smc=True)
    calling = client.run(program("odd_ends", "fast_open", server.address, 7000), smc=True)
    assert closes(calling) == ["OPTION_UNSUPPORTED"] * 3
    assert server.sh("nstat -as TcpExtTCPFastOpenPassive").split()[2] == "2"


def test_a_server_that_accepts_ten_seconds_late(strangers):
    calling, serving = echo(*strangers, 7000, *SMALL, "--late", 10)
    assert (closes(calling), closes(serving)) == (["PEER_TIMED_OUT"], ["ACCEPTED_LATE"])


def test_a_client_that_sends_and_closes_while_the_greeting_is_on_its_way(strangers):
    client, server = strangers
    client.sh("tc qdisc add dev eth0 root netem delay 700ms")
    serving = server.serve(program("odd_ends", "count", server.address, 7000), 7000, smc=True)
    calling = client.run(program("odd_ends", "send_and_go", server.address, 7000), smc=True)
    assert serving.wait().stdout == "16000\n"
    assert "during the CLC exchange" in calling.events("fallback")[0]["detail"]


def test_a_client_that_reads_its_greeting_only_when_a_plain_program_has_the_other_end(strangers):
    client, server = strangers
    # The client has stopped itself by the time that its connection is made.
    client.sh("tc qdisc add dev eth0 root netem delay 200ms")
    serving = server.serve(program("odd_ends", "hand_to_cat", server.address, 7000), 7000, smc=True)
    calling = client.start(program("odd_ends", "call_and_stop", server.address, 7000), smc=True)
    server.sh("until ss -tnp | grep -q '\"cat\"'; do sleep 0.2; done")
    calling.send_signal(signal.SIGCONT)
    assert calling.wait().stdout == "b'late'\n"
    assert closes(calling) == ["PEER_DECLINED"]
    serving.wait()


def test_a_parent_does_not_wait_for_a_message_that_its_child_has_read(strangers):
    client, server = strangers
    server.sh("tc qdisc add dev eth0 root netem delay 800ms")
    server.serve(["socat", "TCP-LISTEN:7000", "PIPE"], 7000, smc=True)
    calling = client.run(program("odd_ends", "lend_then_hand_on", server.address, 7000), smc=True)
    assert calling.stdout == "b'heir'\n" and not calling.events("reset")
    assert calling.events("fallback")[0]["why"] in ("NO_SMCR_DEVICE", "FORKED")


def test_a_listener_that_a_plain_program_inherits(strangers):
    """One connection is queued before the listener escapes, and one comes after."""
    client, server = strangers
    serving = server.serve(program("odd_ends", "bequeath", server.address, 7000), 7000, smc=True)
    calls = [client.run(["socat", "-t", 30, "-", f"TCP:{server.address}:7000"], stdin=word, smc=True)
             for word in ("queued", "later")]
    assert serving.wait().stdout == "b'queued'\nb'later'\n"
    assert [(call.stdout, closes(call)) for call in calls] == [
        ("queued", ["PEER_TIMED_OUT"]), ("later", ["PEER_NO_SMC"])]


def test_ends_with_no_device_decline_and_record_both_codes(strangers):
    calling, serving = echo(*strangers, 7000, *SMALL)
    [own], [told] = calling.events("fallback"), serving.events("fallback")
    assert (own["reason"], told["reason"], told["peer_reason"]) == ("0x03030002", "0x05000000", "0x03030002")
