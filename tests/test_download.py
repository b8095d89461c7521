import hashlib
import sys
import tracemalloc
from argparse import Namespace

import click
import numpy as np
import pytest
from click.testing import CliRunner

import igb
from igb import download
from igb.dataloader import IGB260MDGLDataset, IGBHeteroDGLDataset, IGBHeteroDGLDatasetMassive
from igb.download import check_md5sum, decide_download, download_dataset
from igb.errors import IGBError, InputError
from igb.pipelines.export import export
from igb.pipelines.official import hosts
from tests.pipelines.official import conftest as mocks

# With these, the only hosts are on loopback.
local_and_quick, official, serve = mocks.local_and_quick, mocks.official, mocks.serve


def args(path, size):
    return Namespace(path=str(path), dataset_size=size, num_classes=19, in_memory=0, synthetic=0)


@pytest.fixture
def terminal(monkeypatch):
    """Pretend that someone is there, who declines. Returns what they were asked."""
    questions = []
    monkeypatch.delenv("SKIP_USER_PROMPT", raising=False)
    monkeypatch.setattr(sys, "stdin", Namespace(isatty=lambda: True))
    monkeypatch.setattr(click, "confirm", lambda question, err: bool(questions.append(question)))
    return questions


@pytest.mark.parametrize("size", ["tiny", "full"])
def test_an_official_script_downloads_into_a_new_folder_and_loads(tmp_path, official, size):
    mock, path = mocks.Mock(heterogeneous=False, raw=size == "full"), tmp_path / "new" / "data"
    host, _ = official(mock, size)
    download_dataset(str(path), "homogeneous", size)
    graph = IGB260MDGLDataset(args(path, size))[0]
    assert np.array_equal(graph.ndata["feat"], mock.x["paper"])
    host.requests.clear()
    assert download_dataset(path, "homogeneous", size) == path / f"igb-{size}"
    assert not host.requests


def test_one_type_does_not_overwrite_the_other(tmp_path, official):
    hetero, homo = mocks.Mock(), mocks.Mock(heterogeneous=False, seed=1)
    official(hetero, "tiny", "heterogeneous")
    official(homo, "tiny")
    download_dataset(tmp_path, "heterogeneous", "tiny")
    papers = IGB260MDGLDataset(args(tmp_path, "tiny"))[0]
    assert np.array_equal(papers.ndata["feat"], hetero.x["paper"])
    download_dataset(tmp_path, "homogeneous", "tiny")
    papers = IGB260MDGLDataset(args(tmp_path, "tiny"))[0]
    assert np.array_equal(papers.ndata["feat"], homo.x["paper"])
    for kind in (IGBHeteroDGLDataset, IGBHeteroDGLDatasetMassive):
        graph = kind(args(tmp_path, "tiny"))[0]
        assert np.array_equal(graph.nodes["paper"].data["feat"], hetero.x["paper"])


def test_official_files_are_not_fetched_again_unless_cut_short(tmp_path, official):
    mock = mocks.Mock(heterogeneous=False)
    (host, _), folder = official(mock, "tiny"), mock.folder(tmp_path)
    assert download_dataset(tmp_path, "homogeneous", "tiny") == folder
    assert not host.requests
    (folder / "paper/node_feat.npy").write_bytes(mock.files()["paper/node_feat.npy"][:-4096])
    mock.check(igb.open(download_dataset(tmp_path, "homogeneous", "tiny")))
    assert IGB260MDGLDataset(args(tmp_path, "tiny"))[0].num_nodes() == 200


def test_an_export_does_not_pass_for_the_release(tmp_path, official, papers):
    official(mock := mocks.Mock(heterogeneous=False), "tiny")
    export(papers, tmp_path, size="tiny")
    mock.check(igb.open(download_dataset(tmp_path, "homogeneous", "tiny")))
    assert np.array_equal(
        IGB260MDGLDataset(args(tmp_path, "tiny"))[0].ndata["feat"], mock.x["paper"]
    )


def test_a_mirror_can_be_given(tmp_path, serve):
    mock, host = mocks.Mock(heterogeneous=False), serve()
    host.publish(mock, "tiny")
    path = download_dataset(tmp_path, "homogeneous", "tiny", mirror=host.url, checksum=False)
    mock.check(igb.open(path))


def test_declining_fetches_and_leaves_nothing(tmp_path, official, terminal):
    host, _ = official(mocks.Mock(heterogeneous=False), "small")
    with pytest.raises(IGBError, match="declined"):
        download_dataset(tmp_path / "data", "homogeneous", "small")
    assert terminal == ["Download about 4.1 GB?"]
    assert not host.requests
    assert not (tmp_path / "data").exists()
    download_dataset(tmp_path / "data", "homogeneous", "small", confirm_download=True)
    assert len(terminal) == 1


def test_only_a_terminal_is_asked_and_only_about_a_large_file(serve, terminal, monkeypatch):
    url = serve(files={"/file": bytes(100)}).url + "/file"
    assert decide_download(url)
    monkeypatch.setattr(download, "_ASK_ABOVE", 99)
    assert not decide_download(url)
    monkeypatch.setenv("SKIP_USER_PROMPT", "Yes")
    assert decide_download(url)
    monkeypatch.delenv("SKIP_USER_PROMPT")
    monkeypatch.setattr(sys, "stdin", Namespace(isatty=lambda: False))
    assert decide_download(url)
    assert len(terminal) == 1


def test_the_md5_check_streams_and_keeps_a_bad_file(tmp_path, monkeypatch):
    (file := tmp_path / "archive").write_bytes(data := bytes(8 << 20))
    with pytest.raises(IGBError, match=download.md5checksums["homogeneous"]["tiny"]):
        check_md5sum("homogeneous", "tiny", file)
    name = "igb_homogeneous_tiny.tar.gz"
    monkeypatch.setitem(hosts.MD5["tiny"], name, hashlib.md5(data).hexdigest())
    tracemalloc.start()
    check_md5sum("homogeneous", "tiny", file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_the_tables_are_the_published_ones_and_refuse_edits():
    url = download.dataset_urls["heterogeneous"]["medium"]
    assert url.endswith(".com/igb-heterogeneous/igb_heterogeneous_medium.tar.gz")
    assert download.md5checksums["homogeneous"]["small"] == "6781c699723529902ace0a95cafe6fe4"
    with pytest.raises(TypeError):
        download.dataset_urls["homogeneous"]["tiny"] = "elsewhere"


def test_a_wrong_size_lists_the_right_ones(tmp_path):
    with pytest.raises(InputError, match="tiny, small, medium, large, full"):
        download_dataset(tmp_path, "homogeneous", "huge")


def test_the_official_command_line_works(tmp_path, official):
    official(mock := mocks.Mock(), "small", "heterogeneous")
    options = "--dataset_type heterogeneous --dataset_size small --confirm-download --path"
    assert CliRunner().invoke(download.main, [*options.split(), str(tmp_path)]).exit_code == 0
    mock.check(igb.open(tmp_path / "igbh-small"))
