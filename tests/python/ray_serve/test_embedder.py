"""examples/ray_serve, through its HTTP proxy."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import psutil
import pytest
import requests

import pliant

PATIENCE = 300  # Seconds. Only a failing test waits this long.


def deploy(name, **arguments):
    import embedder
    from ray import serve

    serve.run(embedder.build(arguments), name=name, route_prefix=f"/{name}")


@pytest.fixture(scope="module")
def url(cluster, encoder):
    deploy("encoder", model=str(encoder), replicas=2)
    return f"{cluster}/encoder"


@pytest.fixture(scope="module")
def cases(home, encoder):
    """Tokens of each length, and what the model gives for them alone."""
    model, random = pliant.compile(encoder, threads=1), np.random.default_rng(0)
    found = []
    for length in random.permutation(64) + 1:
        ids = random.integers(0, 50, (1, length))
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        found.append((ids[0].tolist(), model.run(inputs)["sentence_embedding"][0]))
    return found


def post(url, ids):
    return requests.post(url, json={"input_ids": ids}, timeout=PATIENCE)


def post_all(url, lists):
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(lambda ids: post(url, ids), lists))


def check(response, expected, output="sentence_embedding"):
    assert response.status_code == 200, response.text
    np.testing.assert_allclose(response.json()[output], expected, atol=1e-5, rtol=1e-4)


def until(what):
    """Loops until the caller breaks out."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        yield
    pytest.fail(f"gave up waiting until {what}")


def test_both_replicas_form_batches_and_answer_as_direct_runs(url, cases):
    batching = set()
    for _ in until("both replicas have formed a batch"):
        responses = post_all(url, [ids for ids, _ in cases])
        for response, (_, expected) in zip(responses, cases, strict=True):
            check(response, expected)
            if int(response.headers["x-batch-size"]) > 1:
                batching.add(response.headers["x-replica-pid"])
        if len(batching) == 2:
            break


def test_it_listens_on_loopback_only(url):
    listening = {
        connection.laddr.ip.removeprefix("::ffff:")
        for process in psutil.Process().children(recursive=True)
        for connection in connections(process)
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening - {"::1"} == {"127.0.0.1"}


def connections(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []


def test_a_bad_request_fails_alone(url, cases):
    bad = [[10**6], [1] * 65, [], [1.5], [-1], [2**70], "text", None]
    lists = [each for (ids, _), wrong in zip(cases, itertools.cycle(bad)) for each in (ids, wrong)]
    responses = post_all(url, lists)
    for response, (_, expected) in zip(responses[::2], cases, strict=True):
        check(response, expected)
    assert {response.status_code for response in responses[1::2]} == {400}
    assert "64" in responses[3].json()["error"]
    for body in (b"{", b"[]", b"\xff"):
        assert requests.post(url, body, timeout=PATIENCE).status_code == 400


def test_a_replica_is_killed_under_load(url, cases):
    stop, served_by = threading.Event(), []

    def client(start):
        for ids, expected in itertools.islice(itertools.cycle(cases), start, None):
            for _ in until("a retry is answered"):
                response = post(url, ids)
                if response.status_code not in (500, 503):
                    break
            check(response, expected)
            served_by.append(int(response.headers["x-replica-pid"]))
            if stop.wait(0.02):
                return

    def wait(what, condition):
        for _ in until(what):
            for future in clients:
                assert not future.done(), future.result()
            if condition():
                return
            time.sleep(0.05)

    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(client, 7 * index) for index in range(8)]
        try:
            wait("both replicas serve", lambda: len(set(served_by)) == 2)
            victim, survivor = sorted(set(served_by))
            [process] = [p for p in psutil.Process().children(recursive=True) if p.pid == victim]
            process.kill()
            before = len(served_by)
            wait("the other goes on", lambda: served_by[before:].count(survivor) > 50)
            wait("a new replica serves", lambda: len(set(served_by)) == 3)
        finally:
            stop.set()
        for future in clients:
            future.result()


def test_an_output_for_each_token_is_cut_back(cluster, home):
    text = """
        <ir_version: 10, opset_import: ["": 18]>
        twice (int64[batch, length] input_ids, int64[batch, length] attention_mask)
            => (int64[batch, length] sum) { sum = Add(input_ids, attention_mask) }"""
    pliant.compile(onnx.parser.parse_model(text)).save(home / "sum.pliant")
    deploy("sum", model=str(home / "sum.pliant"), replicas=1)
    lists = [list(range(length)) for length in range(1, 33)]
    for _ in until("a batch has formed"):
        responses = post_all(f"{cluster}/sum", lists)
        for response, ids in zip(responses, lists, strict=True):
            assert response.json() == {"sum": [token + 1 for token in ids]}
        if any(int(response.headers["x-batch-size"]) > 1 for response in responses):
            break
