"""Clients that announce SMC and then stall, or send nonsense."""

from lab.interop.scenes import REDIS, program


def test_bad_exchanges_end_in_time_and_hold_up_nobody(strangers):
    client, server = strangers
    redis = server.serve(REDIS, 6379, smc=True)
    bad = client.start(program("bad_client", server.address, 6379))
    bad.wait_output("stalling")
    assert client.run(["redis-cli", "-h", server.address, "ping"], smc=True).stdout == "PONG\n"
    assert "PEER_TIMED_OUT" not in redis.log, "the good client was served only after the silent one"

    results = bad.wait().json()
    assert {name: answer for name, (answer, _) in results.items()} == {
        "silent": "Decline 0x0a010001", "truncated": "reset", "oversized": "reset", "out of turn": "reset"}
    assert all(seconds < 15 for _, seconds in results.values())
    assert [("PEER_PROTOCOL_ERROR" in event["detail"]) for event in redis.events("reset")] == [True] * 3
    assert "PEER_TIMED_OUT" in [event["why"] for event in redis.events("fallback")]


def test_pending_exchanges_are_capped(strangers):
    client, server = strangers
    server.serve([*REDIS, "--tcp-backlog", 1024], 6379, smc=True, env={"SMC_LOG": "error"})
    answers = client.run(program("bad_client", server.address, 6379, 300)).json()
    assert answers["greeting"] >= 256 and answers["Decline 0x0a040002"] > 0
