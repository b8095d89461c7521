"""Our loader and our trainer, through DGL."""

from benchmarks.contenders import with_igb_pyg


class Contender(with_igb_pyg.Contender):
    framework = "dgl"

    def rows(self, batch):
        return batch[2][0].num_src_nodes()
