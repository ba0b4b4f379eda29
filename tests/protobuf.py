# SPDX-License-Identifier: GPL-2.0-only
"""Enough of an encoder to make pprof files and recordings, whole or damaged."""


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Each field is (number, value): an integer, text, bytes or a list of integers to pack."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
            continue
        if isinstance(value, list):
            value = b"".join(map(varint, value))
        value = value.encode() if isinstance(value, str) else value
        encoded += varint(number << 3 | 2) + varint(len(value)) + value
    return encoded


def pprof(types, samples, period=0):
    """`types` are "type/unit"; `samples` is {"root;leaf": values}. Strings come last, as in Go."""
    names = sorted({name for stack in samples for name in stack.split(";")})
    strings = ["", *names, *"/".join(types).split("/")]
    index = strings.index
    kinds = [message(*enumerate(map(index, kind.split("/")), 1)) for kind in types]
    return message(
        *((1, kind) for kind in kinds), (11, kinds[-1]), (12, period),
        *((2, message((1, [*map(index, reversed(stack.split(";")))]), (2, values)))
          for stack, values in samples.items()),
        *((4, message((1, index(name)), (4, message((1, index(name)))))) for name in names),
        *((5, message((1, index(name)), (2, index(name)))) for name in names),
        *((6, text) for text in strings))
