import numpy as np
import pytest

from igb.pipelines.synth.graph import synth_graph
from igb.store import verify
from igb.store.schema import PARTS


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    path = tmp_path_factory.mktemp("synthetic") / "ds"
    return synth_graph(path, papers=4000, heterogeneous=True, width=8)


@pytest.fixture(scope="session")
def parent_ids():
    return lambda ds, kind="paper": ds.table(kind)["parent_id"].to_numpy()


@pytest.fixture(scope="session")
def check_induced(parent_ids):
    """Compare all that a subset holds with what plain indexing of its parent gives."""

    def check(ds, parent):
        assert not verify(ds).problems
        ids = {kind: parent_ids(ds, kind) for kind in parent.num_nodes}
        assert ds.num_nodes == {kind: len(set(kept)) for kind, kept in ids.items()}
        for name in parent.num_edges:
            source, _, target = parent.adjacency(name).edge_type
            ours, theirs = ds.edges(name), parent.edges(name)
            inside = np.isin(theirs[0], ids[source]) & np.isin(theirs[1], ids[target])
            assert np.array_equal([ids[source][ours[0]], ids[target][ours[1]]], theirs[:, inside])
        for key in ("default_features", "default_split", "features", "labels", "years"):
            assert ds.manifest[key] == parent.manifest[key]
        for name in parent.feature_sets:
            for kind in parent.feature_types(name):
                expected = parent.features(kind, name)[ids[kind]]
                assert np.array_equal(ds.features(kind, name)[:], expected)
        for kind in parent.manifest["tables"]:
            names = [name for name in parent.table(kind).column_names if name != "parent_id"]
            assert ds.table(kind).column_names == [*names, "parent_id"]
            if names:
                assert ds.table(kind, names).equals(parent.table(kind, names).take(ids[kind]))
        papers = ids["paper"]
        for task in parent.manifest["labels"]:
            assert np.array_equal(ds.labels(task), parent.labels(task)[papers])
        if parent.manifest["years"]:
            assert np.array_equal(ds.years(), parent.years()[papers])
        for scheme, record in parent.manifest["splits"].items():
            for task, part in ((task, part) for task in record["tasks"] for part in PARTS):
                ours, theirs = (d.split(part, task, scheme) for d in (ds, parent))
                assert np.array_equal(papers[ours], theirs[np.isin(theirs, papers)])
        return ids

    return check
