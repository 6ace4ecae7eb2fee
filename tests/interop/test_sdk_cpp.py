"""What a C++ program gets from the installed package: headers, a library and a CMake package."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

import serrate as sr

PACKAGE = Path(sr._core.__file__).parent
LIBRARY = PACKAGE / "lib/libserrate.so.0"
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Werror"]
FLAGS = ["-std=c++20", f"-I{PACKAGE / 'include'}", *WARNINGS]
HEADERS = sorted(PACKAGE.glob("include/serrate/*.hpp"))
# A virtual environment that is not activated may still be the one place that has CMake.
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])


def output_of(program, *arguments):
    found = shutil.which(program, path=PATH) or pytest.skip(f"needs the program {program}")
    done = subprocess.run([found, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def sources_that_include(headers, folder):
    for header in headers:
        (folder / f"{header.name}.cpp").write_text(f"#include <serrate/{header.name}>\n")
    return [folder / f"{header.name}.cpp" for header in headers]


def test_each_header_compiles_alone(tmp_path):
    assert PACKAGE / "include/serrate/serrate.hpp" in HEADERS
    # Most of the time goes to array.hpp, so it is precompiled for the headers that include it.
    (base := tmp_path / "base.hpp").write_text("#include <serrate/array.hpp>\n")
    output_of("g++", *FLAGS, base)
    based = [each for each in HEADERS if '#include "serrate/array.hpp"' in each.read_text()]
    others = [each for each in HEADERS if each not in based]
    for headers, first in ((based, ["-include", base]), (others, [])):
        output_of("g++", *FLAGS, "-fsyntax-only", *first, *sources_that_include(headers, tmp_path))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_each_header_is_free_of_warnings(compiler, tmp_path):
    source = tmp_path / "all.cpp"
    source.write_text("".join(f"#include <serrate/{header.name}>\n" for header in HEADERS))
    # Templates warn only where they are used.
    users = [ROOT / "examples/native/main.cpp", ROOT / "tests/cpp/on_test.cpp"]
    output_of(compiler, *FLAGS, "-fsyntax-only", source, *users)


def test_the_library_exports_only_the_public_api():
    symbols = output_of("nm", "--dynamic", "--demangle", "--defined-only", LIBRARY).splitlines()
    names = [re.sub(r"^\S+ \S (.* for )?", "", symbol) for symbol in symbols]
    assert any(name.startswith("serrate::softmax(") for name in names)
    assert [name for name in names if not name.startswith("serrate::") or "detail" in name] == []


def test_the_library_has_a_soname_and_needs_no_python_or_driver():
    entries = output_of("readelf", "--dynamic", LIBRARY)
    assert re.findall(r"soname: \[(.*)\]", entries) == [LIBRARY.name]
    needed = " ".join(re.findall(r"Shared library: \[(.*)\]", entries))
    assert "libstdc++" in needed
    assert not re.search("python|cuda|nvrtc|opencl", needed, re.IGNORECASE)


def test_the_native_example_finds_the_package(tmp_path):
    folder = output_of(sys.executable, "-m", "serrate", "--cmake-dir").strip()
    output_of("cmake", "-S", ROOT / "examples/native", "-B", tmp_path, f"-Dserrate_DIR={folder}")
    output_of("cmake", "--build", tmp_path)
    lines = dict(line.split(": ", 1) for line in output_of(tmp_path / "native").splitlines())
    assert sr.device(lines.pop("device")) in sr.devices()
    assert "(2, 1)" in lines.pop("refused")
    assert lines == {
        "shares memory": "true",
        "packed": "1 10 2 20 6 30 -1 -1 -1 -1 -1 -1 4 5 4 7 -1 -1",
        "spread": "14 200 0 0 0 2",
        "kernels": "1",
        "scores": "114 0 1",
    }


def test_the_manuals_cpp_does_what_it_says(tmp_path):
    """The blocks make one function. A line that ends in `// -> value` must equal that."""
    blocks = re.findall(r"^```cpp\n(.*?)^```", (ROOT / "docs/cpp.md").read_text(), re.S | re.M)
    includes = re.findall(r"^#include.*\n", "".join(blocks), re.MULTILINE)
    body = re.sub(r"^#include.*\n", "", "".join(blocks), flags=re.MULTILINE)
    check = r'{ auto got = \1; if (got != decltype(got)(\2)) return std::puts(R"line(\1)line"); }'
    body, claims = re.subn(r"^(.*);\s+// -> (.*)", check, body, flags=re.MULTILINE)
    source = tmp_path / "page.cpp"
    source.write_text(f"#include <cstdio>\n{''.join(includes)}int main() {{\n{body}}}\n")
    link = [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-o", tmp_path / "page"]
    output_of("g++", "-std=c++20", f"-I{PACKAGE / 'include'}", source, *link)
    assert claims > 0
    assert output_of(tmp_path / "page") == ""
