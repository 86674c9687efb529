"""List, decompress and decode input files, with a limit on their decompressed size."""

import codecs
import glob
import io
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any, override
from zipfile import BadZipFile, ZipFile

from cascnet.utils.errors import CascnetError

# The length of the file prefix from which formats and headers are detected.
HEAD_BYTES = 2**16
# Real exports compress about tenfold. The larger of these two limits applies to a compressed file.
MAX_COMPRESSION_RATIO = 100
MIN_SIZE_LIMIT_BYTES = 2**29

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
_CODEC_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_DOCUMENTATION_STEMS = ("readme", "license", "licence")
_ZSTD_WINDOW_LOG = 31  # The Reddit dumps are compressed with `zstd --long=31`.
_BUFFER_BYTES = 2**20
_READ_CHUNK_BYTES = 2**24


def require_file(name: str | os.PathLike[str]) -> Path:
    """Return `name` as a path with `~` expanded, or raise if it is not a regular file."""
    path = Path(name).expanduser()
    if path.is_dir():
        raise CascnetError(f"{path} is a directory. Specify the path of a file in it.")
    if not path.exists():
        raise CascnetError(f"There is no file {path}.")
    if not path.is_file():
        raise CascnetError(f"{path} is a pipe or device. Save its content to a file first.")
    return path


def is_compressed(path: Path) -> bool:
    """Return whether the suffix of `path` denotes a compression format."""
    return path.suffix.lower() in COMPRESSION_SUFFIXES


def get_content_suffix(path: Path) -> str:
    """Return the lowercase suffix of the content, such as `.csv` for `events.CSV.gz`."""
    inner_suffix = Path(path.stem).suffix if is_compressed(path) else ""
    return (inner_suffix or path.suffix).lower()


def list_files(name: str | os.PathLike[str], suffixes: Sequence[str] | None = None) -> list[Path]:
    """Return the sorted paths of the files that `name` refers to.

    Args:
        name: A file, a glob pattern or a directory. A directory is searched recursively, skipping
            hidden files, READMEs, licenses and marker files such as `_SUCCESS`.
        suffixes: The content suffixes to accept in a directory. If None, a directory is an error.
    """
    path = Path(name).expanduser()
    if path.is_dir() and suffixes:
        return sorted(file for file in path.rglob("[!._]*") if _is_data_file(file, suffixes))
    if not path.exists() and glob.has_magic(str(path)):
        matches = map(Path, glob.iglob(str(path), recursive=True))  # noqa: PTH207
        matching_files = sorted(match for match in matches if match.is_file())
        if matching_files:
            return matching_files
    return [require_file(path)]


def _is_data_file(path: Path, suffixes: Sequence[str]) -> bool:
    return (
        get_content_suffix(path) in suffixes
        and path.is_file()
        and path.stem.lower() not in _DOCUMENTATION_STEMS
    )


def get_size_limit(path: Path) -> int:
    """Return the maximum decompressed size of the compressed file `path`, in bytes."""
    return max(MIN_SIZE_LIMIT_BYTES, MAX_COMPRESSION_RATIO * path.stat().st_size)


def check_decompressed_size(path: Path, byte_count: int, max_byte_count: int) -> None:
    """Raise a `CascnetError` about `path` if `byte_count` exceeds `max_byte_count`."""
    if byte_count > max_byte_count:
        raise CascnetError(
            f"{path} expands to more than {max_byte_count / 2**20:,.0f} MiB, the limit for a "
            "compressed file of its size. If that is intended, decompress it first."
        )


class _SizeLimitedReader(io.RawIOBase):
    """A wrapper of a decompressed stream that raises when the size limit of `path` is exceeded."""

    def __init__(self, stream: Any, path: Path) -> None:
        self.stream = stream
        self.path = path
        self.max_byte_count = get_size_limit(path)
        self.total_byte_count = 0

    @override
    def readable(self) -> bool:
        return True

    @override
    def readinto(self, buffer: Any) -> int:
        byte_count = self.stream.readinto(buffer)
        self.total_byte_count += byte_count
        check_decompressed_size(self.path, self.total_byte_count, self.max_byte_count)
        return byte_count

    @override
    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_READ_CHUNK_BYTES), b""))


def _open_decompressed(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".zst":
        from compression import zstd

        options = {zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_LOG}
        return zstd.open(path, options=options)  # type: ignore[arg-type]
    if suffix == ".zip":
        return _open_zip_member(path)
    return import_module(_CODEC_MODULES[suffix]).open(path)


def _open_zip_member(path: Path) -> IO[bytes]:
    """Open the only file in a ZIP archive, ignoring hidden files."""
    with ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not Path(member.filename).name.startswith(".")
        ]
        if len(members) != 1:
            raise CascnetError(
                f"{path} contains {len(members)} files, expected 1. Extract it first."
            )
        return archive.open(members[0])


@contextmanager
def open_bytes(path: Path, encoding: str | None = None) -> Iterator[IO[bytes]]:
    """Open the decompressed content of `path` as a binary stream.

    Args:
        path: A plain file, or a compressed one with a suffix from `COMPRESSION_SUFFIXES`.
        encoding: If not None, the content is transcoded from this encoding to UTF-8.

    Raises:
        CascnetError: If reading, decompression or decoding fails, also within the `with` block.
    """
    try:
        with _open_decompressed(path) if is_compressed(path) else path.open("rb") as stream:
            file = stream
            if is_compressed(path):
                file = io.BufferedReader(_SizeLimitedReader(stream, path), _BUFFER_BYTES)
            yield io.BytesIO(file.read().decode(encoding).encode()) if encoding else file
    except UnicodeError as error:
        raise create_encoding_error(path, encoding, error) from None
    except Exception as error:
        # The exceptions of lzma and zstd share no base class with those of the other codecs.
        is_codec_error = type(error).__name__ in ("LZMAError", "ZstdError")
        if is_codec_error or isinstance(error, OSError | EOFError | zlib.error | BadZipFile):
            raise CascnetError(f"Cannot read {path}: {error}") from None
        raise


def create_encoding_error(path: Path, encoding: str | None, reason: object) -> CascnetError:
    """Create the error for a file that cannot be decoded with `encoding`."""
    return CascnetError(
        f"{path} is not {encoding or 'UTF-8'} text ({reason}). Set its encoding with --encoding "
        "or data.encoding, such as gbk, cp1252 or utf-16."
    )


def read_head(path: Path) -> bytes:
    """Return the first `HEAD_BYTES` bytes of the decompressed content of `path`."""
    with open_bytes(path) as file:
        return file.read(HEAD_BYTES)


def read_first_lines(path: Path, encoding: str | None = None, errors: str = "replace") -> list[str]:
    """Return the lines in the first `HEAD_BYTES` bytes of `path`. The last may be truncated.

    Args:
        path: A plain or compressed text file.
        encoding: Defaults to UTF-8.
        errors: The error handler of the decoder, as in `bytes.decode`.
    """
    # An incremental decoder accepts input that ends in the middle of a character.
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")(errors)
    try:
        head = decoder.decode(read_head(path))
    except UnicodeError as error:
        raise create_encoding_error(path, encoding, error) from None
    return [line.removesuffix("\r") for line in head.removeprefix("\ufeff").split("\n")]


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the decompressed and decoded content of `path`, without a byte order mark."""
    with open_bytes(path, encoding) as file:
        return file.read().decode("utf-8-sig")


def iterate_numbered_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Return an iterator over the 1-based number and the text of each non-blank line."""
    numbered_lines = enumerate(read_text(path, encoding).split("\n"), start=1)
    return ((line_number, line) for line_number, line in numbered_lines if line.strip())
