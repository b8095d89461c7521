"""The official package's download functions, over `igb download` (docs/migrating.md)."""

import hashlib
import os
import sys
from pathlib import Path
from types import MappingProxyType

import click

from igb import progress
from igb.errors import IGBError, InputError
from igb.pipelines.official import assemble, hosts, release
from igb.pipelines.official.downloading import download
from igb.pipelines.official.folder import Contents, OfficialFolder
from igb.pipelines.official.remote import DownloadError, RemoteFile, new_session
from igb.store.sizes import SIZES

__all__ = ["check_md5sum", "dataset_urls", "decide_download", "download_dataset", "md5checksums"]

_ASK_ABOVE = 1 << 30
_ARCHIVES = {
    kind: {size: hosts.archive_name(size, kind) for size in SIZES if size not in hosts.LOOSE}
    for kind in release.TYPES
}
# Read-only, because an edit would not reach the download: `mirror` and `checksum` do.
dataset_urls = MappingProxyType(
    {
        kind: MappingProxyType(
            {size: (hosts.folders(size, kind, None)[0] / name).url for size, name in names.items()}
        )
        for kind, names in _ARCHIVES.items()
    }
)
md5checksums = MappingProxyType(
    {
        kind: MappingProxyType({size: hosts.MD5[size][name] for size, name in names.items()})
        for kind, names in _ARCHIVES.items()
    }
)


def download_dataset(
    path: str | os.PathLike[str],
    dataset_type: str,
    dataset_size: str,
    confirm_download: bool = False,
    *,
    mirror: str | None = None,
    checksum: bool = True,
) -> Path:
    """Put a dataset where `igb.dataloader` finds it from `path`, and return its folder.

    That is `path/igb-SIZE` or `path/igbh-SIZE`, unless `path` has the official files already.

    Args:
        confirm_download: Do not ask before a download of over 1 GiB. Only a terminal is asked.
        mirror, checksum: As for `igb download`.
    """
    size = release.choice("size", dataset_size, SIZES)
    heterogeneous = release.choice("type", dataset_type, release.TYPES) == "heterogeneous"
    root = Path(path).expanduser()
    target = root / release.dataset_name(size, heterogeneous)
    if not target.exists():
        if _holds_release(folder := OfficialFolder(root / size / "processed"), heterogeneous):
            progress.say(f"The official files are already at {folder.path}.")
            return folder.path
        counts = SIZES[size].nodes
        nodes = sum(counts.values()) if heterogeneous else counts["paper"]
        if not confirm_download and not _agreed(nodes * release.WIDTH * 4):
            raise IGBError("The download was declined, and nothing was fetched.")
    return download(size, dataset_type, target, mirror=mirror, checksum=checksum).path


def decide_download(url: str) -> bool:
    """Whether to fetch a file. At a terminal, the user is asked about one of over 1 GiB."""
    with new_session() as session:
        file = RemoteFile(session, "the file", [hosts.Address.parse(url)], is_checked=False)
    return _agreed(file.version.size)


def check_md5sum(dataset_type: str, dataset_size: str, filename: str | os.PathLike[str]) -> None:
    """Raise unless a file is the published archive. It is read in pieces, and never deleted."""
    archives = _ARCHIVES[release.choice("type", dataset_type, release.TYPES)]
    size = release.choice("archive of the size", dataset_size, archives)
    with Path(filename).open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != (published := hosts.MD5[size][archives[size]]):
        raise DownloadError(
            f"{filename} has the MD5 {found}, but {archives[size]} has {published}. Get it again."
        )


def _holds_release(folder: OfficialFolder, heterogeneous: bool) -> bool:
    if (folder.path / release.EXPORT_RECORD).exists():
        progress.say(f"{folder.path} holds an export, not the official files.")
        return False
    try:
        assemble.check_files(folder, Contents.of(folder.present(), folder.path, heterogeneous), {})
    except InputError:  # Some are missing or cut short.
        return False
    return True


def _agreed(size: int) -> bool:
    is_waived = os.environ.get("SKIP_USER_PROMPT", "").lower() in ("yes", "1", "true")
    if size <= _ASK_ABOVE or is_waived or not (sys.stdin and sys.stdin.isatty()):
        return True
    return click.confirm(f"Download about {size / 1e9:,.1f} GB?", err=True)


@click.command(epilog="Example: python -m igb.download --path data --dataset_size small")
@click.option("--path", required=True, help="The folder that igb.dataloader will be given.")
@click.option("--dataset_type", type=click.Choice(release.TYPES), default="homogeneous")
@click.option("--dataset_size", type=click.Choice(list(SIZES)), default="tiny")
@click.option("--confirm-download", is_flag=True, help="Do not ask before a large download.")
def main(path: str, dataset_type: str, dataset_size: str, confirm_download: bool) -> None:
    """Download a dataset, with the official package's options. `igb download` has more."""
    progress.enable()
    try:
        click.echo(download_dataset(path, dataset_type, dataset_size, confirm_download))
    except (IGBError, OSError) as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
