"""The two runners, and the services as processes."""

from fisherline.ledger.screening import workers
from fisherline_workers.simulate.mammograms import simulate_study
from fisherline_workers.simulate.specimens import simulate_cell_table
from tests.support.sites import activate
from tests.support.stack import fisherline, written_verdicts
from tests.support.waiting import wait_for


def substance(verdicts):
    bookkeeping = ("id", "decided_at")
    return {
        key: {name: value for name, value in verdict.items() if name not in bookkeeping}
        for key, verdict in verdicts.items()
    }


def test_two_celery_workers_give_the_verdicts_of_the_local_pool(
    cluster, tmp_path, table_model_file
):
    for seed in range(4):
        simulate_study(tmp_path / "in", seed, mass=seed < 2, shape=(460, 350))
    simulate_cell_table(tmp_path / "in" / "cells.csv", 3, specimens=250, cells=30)
    workers = [cluster.start("worker") for _ in range(2)]
    screen = ("screen", tmp_path / "in", "--model", table_model_file, "--out")

    fisherline(*screen, tmp_path / "embedded")
    cluster.run(*screen, tmp_path / "cluster")

    embedded = written_verdicts(tmp_path / "embedded")
    assert len(embedded) == 254
    assert substance(written_verdicts(tmp_path / "cluster")) == substance(embedded)
    assert all("runs screened" in worker.log.read_text() for worker in workers)
    assert [worker.stop() for worker in workers] == [0, 0]


def test_serve_takes_an_upload_to_a_verdict_and_stops_cleanly(stack, tmp_path, table_model_file):
    activate(stack.site, table_model_file)
    study = simulate_study(tmp_path, 1, mass=True, shape=(460, 350))
    simulate_cell_table(tmp_path / "cells.csv", 3, specimens=2)
    service = stack.start("serve")
    token = stack.run("token", "create", "--role", "sender").stdout.removesuffix("\n")

    files = [("file", (p.name, p.read_bytes())) for p in (*study.paths[:2], tmp_path / "cells.csv")]
    sent = stack.ingest.post(
        "/api/v1/inputs", files=files, headers={"Authorization": f"Bearer {token}"}
    )
    assert sent.status_code == 202

    wait_for(lambda: len(stack.verdicts()) == 3, "three verdicts")
    assert stack.verdicts(key=study.uid)[0]["missing_views"] == ["R MLO", "L MLO"]
    assert service.stop() == 0
    with stack.site.ledger.read() as tx:
        assert not workers.alive(tx)
