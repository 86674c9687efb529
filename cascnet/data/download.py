"""Downloading of public datasets from their publishers."""

import gzip
import hashlib
import os
import re
import shutil
import zlib
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from cascnet.utils.errors import CascnetError, create_unknown_name_error
from cascnet.utils.files import write_atomically
from cascnet.utils.logging import log, track_progress

TIMEOUT_SECONDS = 60
MAX_EXTRACTED_BYTES = 10 * 2**30

_MARKUP_OR_EMPTY_PATTERN = re.compile(rb"\s*($|<(!doctype|html|head|body|\?xml))", re.IGNORECASE)


class DatasetSource(NamedTuple):
    """The publisher and the location of a dataset.

    Attributes:
        credit: The authors, and the web page that states the terms of use.
        subdirectory: The directory of the dataset, relative to the data directory.
        base_url: The URL of the directory that contains `files`.
        files: The file names. Empty if the dataset has no direct download.
    """

    credit: str
    subdirectory: str = ""
    base_url: str = ""
    files: tuple[str, ...] = ()


# SHA-256 digests of the decompressed content of files whose URLs do not pin a version.
CONTENT_DIGESTS = {
    "cit-HepPh.txt.gz": "f031d7e711bdbd7afc2895025cd58ff37e59c953a5f38bc8312157bc4fc0f7c7",
    "cit-HepPh-dates.txt.gz": "07d313535bb9b714e8194e31525988fe60b0d018594e39da43615aefea14b4fc",
}
_GITHUB_RAW_URL = "https://raw.githubusercontent.com"
_FOREST_URL = f"{_GITHUB_RAW_URL}/albertyang33/FOREST/7970757f6dbfecbc92b5bb822fc0f7f00bae0759"
_MSHGAT_URL = f"{_GITHUB_RAW_URL}/slingling/MS-HGAT/c57e008ff1507b775e5f99375cc945823681c31d"
_CASFLOW_CREDIT = "linked from github.com/Xovee/casflow"
DATASET_SOURCES = {
    "hepph": DatasetSource(
        credit="Leskovec, Kleinberg and Faloutsos 2005; snap.stanford.edu/data/cit-HepPh.html",
        subdirectory="hepph",
        base_url="https://snap.stanford.edu/data",
        files=("cit-HepPh.txt.gz", "cit-HepPh-dates.txt.gz"),
    ),
    "seismic": DatasetSource(
        credit="Zhao et al. 2015; snap.stanford.edu/seismic",
        subdirectory="seismic",
        base_url="https://snap.stanford.edu/seismic",
        files=("data.csv", "index.csv"),
    ),
    "weibo_ced": DatasetSource(
        credit="Song et al. 2018; github.com/thunlp/Chinese_Rumor_Dataset",
        subdirectory="weibo_ced",
        base_url="https://github.com/thunlp/Chinese_Rumor_Dataset/archive",
        files=("HEAD.zip",),
    ),
    "twitter1516": DatasetSource(
        credit="Ma, Gao and Wong 2017; github.com/gszswork/Twitter15_16_dataset",
        subdirectory="twitter1516",
        base_url="https://github.com/gszswork/Twitter15_16_dataset/archive",
        files=("HEAD.zip",),
    ),
    "memetracker": DatasetSource(
        credit="as split by Yang et al. 2019; github.com/albertyang33/FOREST",
        subdirectory="next_user/memetracker",
        base_url=f"{_FOREST_URL}/data/memetracker",
        files=("cascade.txt", "cascadevalid.txt", "cascadetest.txt"),
    ),
    **{
        site: DatasetSource(
            credit="Stack Exchange, as in Sun et al. 2022; github.com/slingling/MS-HGAT",
            subdirectory=f"next_user/{site}",
            base_url=f"{_MSHGAT_URL}/data/{site}",
            files=("cascades.txt", "edges.txt"),
        )
        for site in ("android", "christianity")
    },
    "reddit_ireland": DatasetSource(
        "Meagher and Friel; github.com/jpmeagher/onlineMessageboardActivity"
    ),
    "tideh": DatasetSource("Kobayashi and Lambiotte 2016; github.com/NII-Kobayashi/TiDeH"),
    "deepcas": DatasetSource("Li, Ma, Guo and Mei 2017; github.com/chengli-um/DeepCas"),
    "weibo": DatasetSource(f"Cao et al. 2017; {_CASFLOW_CREDIT}"),
    "twitter": DatasetSource(f"Weng, Menczer and Ahn 2013; {_CASFLOW_CREDIT}"),
    "aps": DatasetSource(f"American Physical Society; {_CASFLOW_CREDIT}"),
}


def download(
    name: str, folder: str | os.PathLike[str] | None = None, mirror: str | None = None
) -> Path:
    """Download a dataset and return its directory. Existing files are not downloaded again.

    Args:
        name: The dataset name, in any letter case. `cascnet download` lists the names.
        folder: The data directory. Defaults to `$CASCNET_DATA`, or else `data`, which is where
            the presets look for datasets.
        mirror: A URL that serves the files as `NAME/FILE`, to use instead of the publisher's.

    Raises:
        CascnetError: If the dataset is unknown, has no direct URL, or fails to download.
    """
    name = name.lower()
    if name not in DATASET_SOURCES:
        raise create_unknown_name_error("dataset", name, DATASET_SOURCES)
    source = DATASET_SOURCES[name]
    if not source.files:
        raise CascnetError(f"The dataset {name!r} has no download URL. Source: {source.credit}.")

    data_directory = Path(folder or os.environ.get("CASCNET_DATA") or "data").expanduser()
    output_directory = data_directory / source.subdirectory
    base_url = f"{mirror.rstrip('/')}/{name}" if mirror else source.base_url
    for file_name in source.files:
        output_path = output_directory / file_name
        if not output_path.exists():
            expected_digest = None if mirror else CONTENT_DIGESTS.get(file_name)
            _download_file(f"{base_url}/{file_name}", output_path, expected_digest)
    log.info("%s is in %s. Credit and terms: %s.", name, output_directory, source.credit)
    return output_directory


def _download_file(url: str, output_path: Path, expected_digest: str | None) -> None:
    """Download and validate a file, and extract it if it is a ZIP archive.

    `output_path` is created only if all steps succeed.
    """
    try:
        with (
            track_progress(f"Downloading {output_path.name}"),
            write_atomically(output_path) as temporary_path,
        ):
            with (
                urlopen(url, timeout=TIMEOUT_SECONDS) as response,
                temporary_path.open("wb") as file,
            ):
                shutil.copyfileobj(response, file)
                remaining_byte_count = getattr(response, "length", None)
                if remaining_byte_count:
                    raise HTTPException("the connection closed before the end of the file")
            _validate_content(temporary_path, expected_digest)
            if output_path.suffix == ".zip":
                _extract_archive(temporary_path, output_path.parent)
    except (OSError, HTTPException, ValueError, BadZipFile, EOFError, zlib.error) as error:
        raise CascnetError(f"Cannot download {url}: {error}.") from None


def _validate_content(path: Path, expected_digest: str | None) -> None:
    """Raise `ValueError` if `path` is empty, is a web page, or has an unexpected digest."""
    with path.open("rb") as file:
        if _MARKUP_OR_EMPTY_PATTERN.match(file.read(1024)):
            raise ValueError("the server sent a web page or an empty response instead of the data")
    if expected_digest:
        with gzip.open(path) as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        if digest != expected_digest:
            raise ValueError(f"its SHA-256 checksum is {digest}, expected {expected_digest}")


def _extract_archive(archive_path: Path, output_directory: Path) -> None:
    """Extract the files that `output_directory` lacks. Each file is created atomically."""
    with (
        ZipFile(archive_path) as archive,
        TemporaryDirectory(dir=output_directory, prefix=".") as staging_directory,
    ):
        if sum(member.file_size for member in archive.infolist()) > MAX_EXTRACTED_BYTES:
            raise ValueError(f"it would expand to more than {MAX_EXTRACTED_BYTES // 2**30} GiB")
        archive.extractall(staging_directory)
        staged_files = [path for path in Path(staging_directory).rglob("*") if path.is_file()]
        for file in staged_files:
            destination = output_directory / file.relative_to(staging_directory)
            if not destination.exists():
                destination.parent.mkdir(parents=True, exist_ok=True)
                file.replace(destination)
