"""The quickest TFRecord writer that Python allows: no protobuf objects, and a native CRC32C."""

import struct
from typing import BinaryIO

import google_crc32c

if google_crc32c.implementation != "c":
    raise RuntimeError("google-crc32c was installed without its C extension")


def write_example(file: BinaryIO, features: dict[str, bytes | int]) -> None:
    entries = (
        _field(1, _field(1, name.encode()) + _field(2, _feature(value)))
        for name, value in features.items()
    )
    example = _field(1, b"".join(entries))
    length = struct.pack("<Q", len(example))
    file.writelines((length, _masked_crc(length), example, _masked_crc(example)))


def _feature(value: bytes | int) -> bytes:
    if isinstance(value, bytes):
        return _field(1, _field(1, value))
    return _field(3, _field(1, _varint(value)))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    if value < 0x80:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _masked_crc(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
