"""A cluster of separate processes that is wrong, or goes wrong, ends in a clear error."""

import os
import signal
import time
from functools import partial

import pytest
from support.postgres import free_port
from support.processes import dask_cluster

from driftline.compute import InputError, engine
from driftline.compute.engine import Step, cluster


def test_wrong_workers_are_refused_and_lost_ones_are_reported(tmp_path, monkeypatch):
    (tmp_path / "snapshot").touch()
    with dask_cluster(tmp_path, workers=1) as (address, scheduler, [worker]):
        connect = partial(cluster, address, scratch=tmp_path)
        with connect(shared=str(tmp_path / "snapshot")) as remote:
            assert remote.run("pid", [Step(os.getpid)]) == [worker.pid]
            with monkeypatch.context() as patched:
                patched.setattr(engine, "_software", lambda: "a newer one")
                with pytest.raises(InputError, match="runs another version"), connect():
                    pass
                with pytest.raises(InputError, match="joined later"):
                    remote.run("pid", [Step(os.getpid)])
            with pytest.raises(InputError, match="DRIFTLINE_SNAPSHOT_URL"), connect(shared="/only/elsewhere"):
                pass

            monkeypatch.setattr(engine, "PATIENCE_SECONDS", 1)
            with pytest.raises(ConnectionError, match="no worker"):
                remote.run("die", [Step(partial(os.kill, worker.pid, signal.SIGKILL))])
            scheduler.send_signal(signal.SIGSTOP)
            with pytest.raises(ConnectionError, match="Lost the Dask scheduler"):
                remote.run("wait", [Step(partial(time.sleep, 600))])


def test_a_scheduler_that_dies_in_a_scan_or_was_never_there_is_named(tmp_path, monkeypatch):
    with (
        dask_cluster(tmp_path, workers=1) as (address, scheduler, _),
        cluster(address, scratch=tmp_path) as remote,
    ):
        monkeypatch.setattr(engine, "PATIENCE_SECONDS", 1)
        kill = Step(partial(os.kill, scheduler.pid, signal.SIGKILL))
        with pytest.raises(ConnectionError, match=f"Lost the Dask scheduler at {address}"):
            remote.run("kill", [kill])
    nowhere = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(ConnectionError, match=nowhere), cluster(nowhere, scratch=tmp_path):
        pass
