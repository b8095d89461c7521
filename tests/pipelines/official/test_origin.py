import shutil

import pytest

from igb.pipelines.export import export
from igb.pipelines.official.importing import import_official
from igb.pipelines.synth.graph import synth_graph


@pytest.mark.parametrize("packed", [False, True])
def test_exported_synthetic_data_does_not_come_back_as_official(tmp_path, packed):
    export(synth_graph(tmp_path / "ds", papers=200, width=8), tmp_path / "out")
    source = tmp_path / "out"
    if packed:
        source = shutil.make_archive(tmp_path / "packed", "gztar", source)
    again = import_official(source, tmp_path / "again")
    assert again.synthetic
    assert again.feature_sets == ["synthetic"] == [again.features().name]
    assert "Illinois" not in str(again.manifest["provenance"]["sources"])
