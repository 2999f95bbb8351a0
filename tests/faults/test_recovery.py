"""Single faults that once cost a sound case its attempts, or stopped all work."""

import multiprocessing
import socket
import threading
from types import SimpleNamespace

import pytest
from kombu.asynchronous import Hub
from sqlalchemy import text

from fisherline.broker import celery_app
from fisherline.domain.cases import Kind
from fisherline.errors import FisherlineError, RetryLater
from fisherline.ledger import database
from fisherline.ledger.screening import workers
from fisherline.logs import configure_logs
from fisherline.settings import Settings
from fisherline_services.ingest import dispatch
from fisherline_workers import local_pool
from fisherline_workers.celery_app import Prefork
from fisherline_workers.execute import Worker
from fisherline_workers.process import exit_on_error
from tests.support.sites import (
    activate,
    claim,
    finish,
    new_site,
    receive,
    specimen,
    waiting_runs,
    weightless_model,
)
from tests.support.waiting import wait_for


def test_a_lease_outlives_an_outage_of_the_ledger_but_not_its_worker(site, monkeypatch):
    monkeypatch.setattr(dispatch, "time", SimpleNamespace(monotonic=site.ledger.clock))
    activate(site, weightless_model(Kind.CYTOLOGY))
    receive(site, specimen("alive"), specimen("dead"))
    ((first, second),) = waiting_runs(site)
    alive, _ = claim(site, [first]), claim(site, [second])
    dispatcher = dispatch.Dispatcher(site)

    def tick_after(*pauses):
        for seconds in pauses:
            site.ledger.clock.advance(seconds)
            dispatcher.tick()

    tick_after(1, 100, 10)
    assert finish(site, alive) == 1
    tick_after(10)
    assert waiting_runs(site) == [[second]]


def test_a_run_is_handed_back_free_when_storage_and_the_ledger_fail_together(site, monkeypatch):
    activate(site, weightless_model(Kind.CYTOLOGY))
    receive(site, specimen("T"))
    (message,) = waiting_runs(site)
    worker, write = Worker(site, "test"), site.ledger.write

    def ledger_is_away():
        monkeypatch.setattr(site.ledger, "write", write)
        raise RetryLater("The ledger is away.")

    def storage_is_away(_):
        monkeypatch.setattr(site.ledger, "write", ledger_is_away)
        raise RetryLater("The store is away.")

    monkeypatch.setattr(worker, "screen", storage_is_away)
    assert worker.execute(message) == 0
    assert waiting_runs(site) == [message]


def test_the_heartbeat_goes_on_after_a_run_took_all_the_memory(tmp_path, monkeypatch):
    troubles, beat_again = [MemoryError(), ValueError()], threading.Event()

    def beat(*_):
        if troubles:
            raise troubles.pop()
        beat_again.set()
        raise SystemExit

    monkeypatch.setattr(workers, "beat", beat)
    monkeypatch.setattr(threading, "excepthook", lambda _: None)
    before = set(threading.enumerate())
    Worker(new_site(tmp_path, worker={"lease_seconds": 0.03}), "test").start_heartbeat()
    wait_for(lambda: set(threading.enumerate()) <= before, "the thread to end")
    assert beat_again.is_set()


def _fail_on_a_patient():
    configure_logs()
    with exit_on_error():
        raise MemoryError("Jane Doe")


def test_an_error_outside_screening_ends_one_process_without_quoting_data(capfd):
    process = multiprocessing.get_context("spawn").Process(target=_fail_on_a_patient)
    process.start()
    process.join()
    said = capfd.readouterr().err
    assert process.exitcode == 1 and "MemoryError" in said and "Jane" not in said


def test_a_pool_whose_processes_could_not_start_tries_again(site, monkeypatch):
    monkeypatch.setattr(local_pool, "MAX_DEATHS_WITHOUT_A_RUN", 1)
    with local_pool.LocalPool(site, kinds=None) as pool:  # so each process fails
        with pytest.raises(FisherlineError, match="keep failing"):
            wait_for(lambda: pool.keep(1))
        pool.keep(1)
        assert multiprocessing.active_children()


def test_a_silent_connection_to_redis_is_probed_within_a_minute(redis_server):
    with celery_app(Settings(broker_url=redis_server.url)).connection_for_read() as connection:
        wire = connection.default_channel.client.connection_pool.get_connection()._sock
        assert wire.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert wire.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) < 60


def test_celery_reconnects_while_a_dead_process_awaits_its_replacement():
    pool, hub = Prefork.Pool.__new__(Prefork.Pool), Hub()
    with socket.socket() as sentinel:
        process = SimpleNamespace(_popen=SimpleNamespace(sentinel=sentinel.fileno()))
        pool._track_child_process(process, hub)
        assert len(hub.readers) == 1
        pool._untrack_child_process(process, hub)  # it has died
        pool._track_child_process(process, hub)  # as for every process, on reconnecting
    assert not hub.readers


def test_a_writer_frozen_amid_a_batch_of_statements_loses_its_locks(
    postgres, tmp_path, monkeypatch
):
    monkeypatch.setattr(database, "STALL_SECONDS", 0)
    ledger = new_site(tmp_path, database_url=postgres.new_database()).ledger

    def beat():
        with ledger.write() as tx:
            tx.execute(text("SET LOCAL lock_timeout = '300ms'"))
            workers.beat(tx, "one", [Kind.CYTOLOGY])

    beat()
    frozen = ledger.engine.raw_connection()
    frozen.execute("BEGIN; UPDATE workers SET seen_at = 0")
    wire = frozen.driver_connection.pgconn
    wire.enter_pipeline_mode()  # as for `execute_many`
    wire.send_query_params(b"UPDATE workers SET seen_at = 1", None)
    wire.send_flush_request()
    wire.flush()
    with pytest.raises(RetryLater, match="lock timeout"):
        beat()
    beat()
    frozen.invalidate()
    ledger.close()
