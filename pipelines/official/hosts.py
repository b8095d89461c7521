"""Where the release's files are served, and their published checksums."""

import logging
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import unquote_to_bytes, urlsplit

from igb.errors import InputError

# The release's two buckets, which have the same keys, and MLCommons' copy of full.
BUCKETS = (
    "https://igb-public-awsopen.s3.amazonaws.com",
    "https://igb-public.s3.us-east-2.amazonaws.com",
)
FULL_COPIES = ("https://training.mlcommons-storage.org/graph_neural_network/datasets/igbh",)
# The sizes that come as loose files, and their folders in a bucket.
LOOSE = {"large": "igb_large/processed", "full": "IGBH/processed"}

# The archives' are the release's own. Full's are MLCommons'. Nobody publishes any for large.
MD5 = {
    "tiny": {
        "igb_homogeneous_tiny.tar.gz": "34856534da55419b316d620e2d5b21be",
        "igb_heterogeneous_tiny.tar.gz": "83fbc1091497ff92cf20afe82fae0ade",
    },
    "small": {
        "igb_homogeneous_small.tar.gz": "6781c699723529902ace0a95cafe6fe4",
        "igb_heterogeneous_small.tar.gz": "2f42077be60a074aec24f7c60089e1bd",
    },
    "medium": {
        "igb_homogeneous_medium.tar.gz": "4640df4ceee46851fd18c0a44ddcc622",
        "igb_heterogeneous_medium.tar.gz": "7f0df4296eca36553ff3a6a63abbd347",
    },
    "large": {},
    "full": {
        "paper/node_feat.npy": "71058b9ac8011bafa1c5467504452d13",
        "paper/node_label_19.npy": "be6fda45566e679bdb05ebea98ad16d4",
        "paper/node_label_2K.npy": "6eccab9a14f92f42be5b367c39002031",
        "paper/paper_id_index_mapping.npy": "f70dd642a4f7e41d926c91c8c054fc4c",
        "paper__cites__paper/edge_index.npy": "f4897f53636c04a9c66f6063ec635c16",
        "author/node_feat.npy": "2ec2512b554088381c04ec013e893c8d",
        "author/author_id_index_mapping.npy": "58c15aab7dae03bbd57e6a4ac5e61bd9",
        "institute/node_feat.npy": "12eaeced22d17b4e97d4b4742331c819",
        "institute/institute_id_index_mapping.npy": "03fb45eafb7bd35875ef4c7cd2a299a9",
        "fos/node_feat.npy": "3ef3df19e2475c387fec10bac82773df",
        "fos/fos_id_index_mapping.npy": "0f0cfde619361cde35d3be9f201d081a",
        "journal/node_feat.npy": "49d51b554b3004f10bee19d1c7f9b416",
        "journal/journal_id_index_mapping.npy": "b630c20852b76d17a5c9c37b39176f69",
        "conference/node_feat.npy": "898ff529b8cf972261fedd50df6377f8",
        "conference/conference_id_index_mapping.npy": "0bf7c555d8c697b31b6af6c4cb6b6612",
        "paper__written_by__author/edge_index.npy": "df39fe44bbcec93a640400e6d81ffcb5",
        "author__affiliated_to__institute/edge_index.npy": "e35dba208f81e0987207f78787c75711",
        "paper__topic__fos/edge_index.npy": "427fb350a248ee6eaa8c21cde942fda4",
        "paper__published__journal/edge_index.npy": "38505e83bde8e5cf94ae0a85afa60e13",
        "paper__venue__conference/edge_index.npy": "541b8d43cd93579305cfb71961e10a7d",
    },
}


@dataclass(frozen=True)
class Address:
    """A URL that is safe to show, apart from the credentials that go with it."""

    url: str
    login: tuple[str, str] | None = field(default=None, repr=False)
    query: str = field(default="", repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Take a base URL apart. The message for a bad one does not repeat it."""
        try:
            parts = urlsplit(text.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or parts.fragment or "@" in parts.path + parts.query:
            raise InputError(
                "--mirror takes a URL such as https://host/folder. In a user name or password, "
                "percent-encode / ? # and @. For files on disk, use igb import."
            )
        login = None
        if parts.username is not None:
            login = (_as_sent(parts.username), _as_sent(parts.password or ""))
        url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        return cls(url, login, parts.query)

    def __truediv__(self, path: str) -> Self:
        return replace(self, url=f"{self.url}/{path}")


def archive_name(size: str, dataset_type: str) -> str:
    """Return the file that holds tiny, small or medium."""
    return f"igb_{dataset_type}_{size}.tar.gz"


def folders(size: str, dataset_type: str, mirror: Address | None) -> list[Address]:
    """Return the folders that may serve a dataset's files, best first."""
    buckets = [mirror] if mirror else map(Address, BUCKETS)
    found = [bucket / LOOSE.get(size, f"igb-{dataset_type}") for bucket in buckets]
    if size == "full":
        found += [
            copy / "full/processed" for copy in ([mirror] if mirror else map(Address, FULL_COPIES))
        ]
    return found


def _as_sent(text: str) -> str:
    """Return the string that requests, which encodes as Latin-1, sends as the URL's own bytes."""
    return unquote_to_bytes(text).decode("latin-1")


def _hide_queries(record: logging.LogRecord) -> bool:
    """urllib3 logs each request's path, and a mirror's query may hold a token."""
    if isinstance(record.args, tuple):
        record.args = tuple(a.partition("?")[0] if isinstance(a, str) else a for a in record.args)
    return True


logging.getLogger("urllib3.connectionpool").addFilter(_hide_queries)
