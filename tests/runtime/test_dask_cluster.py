"""Builds on a local Dask cluster."""

import os
import signal
import socket
import sys
from functools import partial

import cloudpickle
import h5py
import numpy as np
import pytest
from distributed import Client, LocalCluster

import simindex
from simindex.errors import InputError, MissingExtraError, StorageError
from simindex.runtime.dask_cluster import connect_client
from simindex.runtime.resources import Resources
from tests.live_index import build_small_index, list_file_names
from tests.network import socket_addresses  # noqa: F401
from tools.faults.history import force_faiss, generate_records

start_local_cluster = partial(
    LocalCluster,
    host="127.0.0.1",
    threads_per_worker=1,
    dashboard_address="127.0.0.1:0",
    scheduler_kwargs={"dashboard": False},
)


@pytest.fixture(scope="module")
def client():
    with (
        start_local_cluster(n_workers=2) as cluster,
        connect_client(cluster.scheduler_address) as client,
    ):
        yield client


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr("simindex.runtime.dask_cluster._WORKER_TIMEOUT_SECONDS", 0.3)


def build_and_read_datasets(path, **options):
    with force_faiss():
        simindex.build(path, generate_records(600), dim=16, **options)
    datasets = {}

    def read_dataset(name, node):
        if isinstance(node, h5py.Dataset):
            datasets[name] = node[:]

    with h5py.File(path) as hdf:
        hdf.visititems(read_dataset)
    return datasets


@pytest.mark.parametrize("kill_worker", [False, True])
def test_a_cluster_builds_the_same_index_even_if_a_worker_dies(
    client, tmp_path, monkeypatch, kill_worker
):
    def report_progress(stage, fraction):
        if stage == "Counting" and fraction and pids_to_kill:
            os.kill(pids_to_kill.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

    expected = build_and_read_datasets(tmp_path / "local.h5")
    pids_to_kill = list(client.run(os.getpid).values())[:kill_worker]
    monkeypatch.setattr(Resources, "get_shard_size", lambda *_, **__: 1500)
    monkeypatch.setattr("simindex.runtime.resources.map_in_threads", None)
    actual = build_and_read_datasets(tmp_path / "i.h5", client=client, progress=report_progress)
    np.testing.assert_equal(actual, expected)
    assert not pids_to_kill


def test_workers_parse_files_without_file_system_access(client, tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    for number, text in enumerate(generate_records(30)):
        (tmp_path / "in" / f"{number}.html").write_text(f"<h1>Note {number}</h1><p>{text}")
    monkeypatch.chdir(tmp_path)  # The workers cannot resolve the relative path.
    expected = dict(simindex.build("local.h5", simindex.read("in")).documents)
    monkeypatch.setattr("simindex.sources.formats.html._parse_tree", None)
    assert dict(simindex.build("i.h5", simindex.read("in"), client=client).documents) == expected
    assert expected["7.html"].text.startswith("Note 7\n\n")


def test_an_exception_from_the_input_propagates_unchanged(client, tmp_path):
    def iter_documents():
        yield "the printer is offline"
        raise ConnectionError("raised by the caller")

    with pytest.raises(ConnectionError, match=r"^raised by the caller$"):
        simindex.build(tmp_path / "i.h5", iter_documents(), client=client)


def test_the_client_connects_only_to_the_cluster(client, tmp_path, socket_addresses):  # noqa: F811
    with connect_client(client.scheduler.address) as new_client:
        build_small_index(tmp_path, client=new_client)
    assert {host for host, *_ in socket_addresses} == {"127.0.0.1"}


def test_an_unreachable_scheduler_is_an_error(short_timeout):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # Bound, but not listening.
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with (
            pytest.raises(StorageError, match=f"cannot reach .*{address}"),
            connect_client(address),
        ):
            pass


@pytest.mark.parametrize("component", ["workers", "scheduler"])
@pytest.mark.parametrize("failure_stage", ["before", "Counting"])
def test_losing_the_cluster_aborts_the_build(tmp_path, short_timeout, component, failure_stage):
    def stop_component(stage, fraction=None):
        if stage == failure_stage and component == "scheduler":
            cluster.close()
        elif stage == failure_stage:
            cluster.scale(0)
            cluster.sync(cluster._correct_state)  # Wait until the workers have stopped.

    with (
        start_local_cluster(n_workers=1, processes=False, protocol="tcp") as cluster,
        Client(cluster.scheduler_address, set_as_default=False) as client,
    ):
        stop_component("before")
        with pytest.raises(StorageError, match="Dask"):
            build_small_index(tmp_path, client=client, progress=stop_component)
    assert list_file_names(tmp_path) == []


def test_a_client_of_the_wrong_type_is_rejected(tmp_path):
    with pytest.raises(InputError, match="must be a dask"):
        build_small_index(tmp_path, client="scheduler")


def test_without_dask_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "simindex.runtime.dask_cluster")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(MissingExtraError, match="dask"):
        build_small_index(tmp_path, client=object())


@pytest.mark.parametrize("node", ["scheduler", "worker"])
def test_a_cluster_without_the_package_is_rejected_before_the_build(
    client, tmp_path, monkeypatch, node
):
    def run_without_the_package(function):
        pickled = cloudpickle.dumps(function)
        with monkeypatch.context() as patch:
            for name in [name for name in sys.modules if name.split(".")[0] == "simindex"]:
                patch.setitem(sys.modules, name, None)
            result = cloudpickle.loads(pickled)()
        return result if node == "scheduler" else {"w1": "", "w2": result}

    method = "run_on_scheduler" if node == "scheduler" else "run"
    monkeypatch.setattr(client, method, run_without_the_package)
    with pytest.raises(StorageError, match=r"(scheduler|w2) cannot import simindex") as error:
        build_small_index(tmp_path, client=client)
    assert node in str(error.value)
