"""Turns gpuk.h, as `cc -E -dD` prints it on standard input, into declarations for ctypes.

It reads only the C that the public headers use, and stops at anything else.
"""

import re
import sys
from collections.abc import Iterator

PREAMBLE = '''"""The constants, structs and prototypes of gpuk.h. Written by tools/bindings.py."""

import ctypes
from typing import Any


class Struct(ctypes.Structure):
    __slots__ = ()  # A misspelt field is then an error.


PROTOTYPES: dict[str, tuple[Any, ...]] = {}  # The result's type, and then the arguments'.
'''
ADDRESS = "ctypes.c_void_p"
structs: set[str] = set()
types = {
    "void": "None",
    "_Bool": "ctypes.c_bool",
    **{name: f"ctypes.c_{name}" for name in ("bool", "char", "int", "float", "double", "size_t")},
    **{f"{u}int{n}_t": f"ctypes.c_{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)},
}


def statements(text: str) -> Iterator[str]:
    """Cuts at each semicolon outside braces."""
    depth = start = 0
    for mark in re.finditer("[{};]", text):
        depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
        if mark[0] == ";" and depth == 0:
            yield text[start : mark.start()].strip()
            start = mark.end()


def passed(declaration: str) -> str:
    """The type of a parameter or a result."""
    base, stars = declaration.replace("*", " ").split()[0], declaration.count("*")
    if stars == 1 and base in structs:
        return f"ctypes.POINTER({base})"
    if stars == 1 and base == "char":
        return "ctypes.c_char_p"
    return ADDRESS if stars else types[base]


def signature(result: str, parameters: str) -> str:
    listed = [] if parameters == "void" else parameters.split(",")
    return ", ".join(passed(part) for part in [result, *listed])


def struct(name: str, body: str) -> Iterator[str]:
    """Pointers become plain addresses, since most may be to a GPU."""
    fields = []
    for line in statements(body):
        if callback := re.fullmatch(r"(.*)\(\*(\w+)\) ?\((.*)\)", line):
            kind = f"{name}_{callback[2]}"
            yield f"{kind} = ctypes.CFUNCTYPE({signature(callback[1], callback[3])})"
            fields.append((callback[2], kind))
        elif inner := re.fullmatch(r"\{(.*)\} (\w+)", line):
            yield from struct(f"{name}_{inner[2]}", inner[1])
            fields.append((inner[2], f"{name}_{inner[2]}"))
        else:
            base, _, names = line.partition(" ")
            for part in names.split(","):
                field, *lengths = re.findall(r"\w+", part)
                kind = ADDRESS if "*" in part else types[base]
                fields.append((field, " * ".join([kind, *reversed(lengths)])))
    types[name] = name
    structs.add(name)
    yield f"class {name}(Struct):\n    __slots__ = ()\n    _fields_ = ("
    yield from (f'        ("{field}", {kind}),' for field, kind in fields)
    yield "    )"


def declare(line: str) -> Iterator[str]:
    if found := re.fullmatch(r"(?:typedef )?enum \w* ?\{(.*)\} ?(\w*)", line):
        types[found[2]] = types["int"]
        following = "0"
        for member in filter(str.strip, found[1].split(",")):
            name, _, value = (part.strip() for part in member.partition("="))
            yield f"{name} = {value or following}"
            following = f"{name} + 1"
    elif found := re.fullmatch(r"typedef \w* ?\{(.*)\} (\w+)", line):
        yield from struct(found[2], found[1])
    elif found := re.fullmatch(r"typedef (\w+) (\w+)", line):
        if found[1] in structs:  # Anything else is opaque.
            types[found[2]] = found[2]
            structs.add(found[2])
            yield f"{found[2]} = {found[1]}"
    elif found := re.fullmatch(r"(.*\W)(gpuk_\w+) ?\((.*)\)", line):
        yield f'PROTOTYPES["{found[2]}"] = ({signature(found[1], found[3])},)'
    else:
        sys.exit(f"bindings.py cannot read: {line}")


def main() -> None:
    text = sys.stdin.read()
    print(PREAMBLE)
    for name, value in re.findall(r"^#define (GPUK_MAX_\w+) (.*)", text, flags=re.MULTILINE):
        print(name, "=", re.sub(r"(?<=\d)[UL]+", "", value))
    code = re.sub(r"^#.*|\b(const|extern|struct)\b", "", text, flags=re.MULTILINE)
    for line in statements(" ".join(code.split())):
        if "gpuk_" in line.lower() and "gpuk_impl_" not in line:
            for declaration in declare(line):
                print(declaration)


if __name__ == "__main__":
    main()
