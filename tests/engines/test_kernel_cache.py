"""The folder of compiled kernels, and what their source may hold."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import output_of, run_python

pytestmark = pytest.mark.every_case

COMPILATIONS = """
    x = sr.asarray([1.0, 2.0], device=sys.argv[1])
    assert (x * x).tolist() == [1, 4]
    print(sr.stats(x.device).compilations)
"""


def test_the_disk_cache_is_private_and_serves_the_next_process(accelerator, tmp_path):
    settings = {"SERRATE_CACHE_DIR": None, "XDG_CACHE_HOME": tmp_path}
    assert [output_of(COMPILATIONS, accelerator, **settings) for _ in range(2)] == ["1", "0"]
    folder = tmp_path / "serrate"
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())]
    assert modes == [0o700, 0o600]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda entry: entry.write_bytes(entry.read_bytes()[:-1] + b"\xff"),
        lambda entry: entry.write_bytes(entry.read_bytes()[:9]),
        lambda entry: entry.chmod(0o666),
    ],
    ids=["changed", "truncated", "writable by others"],
)
def test_a_doubtful_cache_entry_is_compiled_again(accelerator, tmp_path, spoil):
    output_of(COMPILATIONS, accelerator, SERRATE_CACHE_DIR=tmp_path)
    (entry,) = tmp_path.iterdir()
    spoil(entry)
    assert [output_of(COMPILATIONS, accelerator, SERRATE_CACHE_DIR=tmp_path) for _ in "ab"] == [
        "1",
        "0",
    ]


def test_a_full_cache_drops_the_least_recently_used_of_its_own(accelerator, tmp_path):
    settings = {"SERRATE_CACHE_DIR": tmp_path, "SERRATE_CACHE_BYTES": 64 << 20}
    output_of(COMPILATIONS, accelerator, **settings)
    (used,) = tmp_path.iterdir()
    stale = [tmp_path / f"{i:016x}.kernel" for i in range(7)]
    stale[0] = stale[0].with_suffix(".kernel.unfinished-abcdef")
    others = [tmp_path / name for name in ("notes", "mine.kernel", f"{9:016x}.kernel.backup")]
    for time, path in enumerate([used, *others, *stale]):
        if path != used:
            path.touch()
            os.truncate(path, 16 << 20)
        os.utime(path, (time, time))

    assert output_of(COMPILATIONS, accelerator, **settings) == "0"
    before = set(tmp_path.iterdir())
    assert output_of(COMPILATIONS.replace("x * x", "x**x"), accelerator, **settings) == "1"
    after = set(tmp_path.iterdir())
    assert before - after == set(stale[:4])
    assert len(after - before) == 1


def test_one_process_keeps_the_cache_within_its_limit(accelerator, tmp_path):
    output_of(COMPILATIONS, accelerator, SERRATE_CACHE_DIR=tmp_path)
    limit = 3 * next(tmp_path.iterdir()).stat().st_size
    script = """
        x = sr.asarray([1.0, 2.0], device=sys.argv[1])
        x + x, x - x, -x, abs(x)
    """
    output_of(script, accelerator, SERRATE_CACHE_DIR=tmp_path, SERRATE_CACHE_BYTES=limit)
    assert 0 < sum(entry.stat().st_size for entry in tmp_path.iterdir()) <= limit


def test_a_bad_cache_limit_is_named(accelerator):
    script = f"import serrate as sr; sr.ones(1, device='{accelerator}')"
    done = run_python("-c", script, SERRATE_CACHE_BYTES="1G")
    assert "SERRATE_CACHE_BYTES must be a whole number of bytes, not '1G'" in done.stderr


def test_a_cache_folder_that_cannot_be_made_costs_a_compilation(accelerator, tmp_path):
    (tmp_path / "file").touch()
    assert (
        output_of(COMPILATIONS, accelerator, SERRATE_CACHE_DIR=tmp_path / "file" / "cache") == "1"
    )


def test_threads_compile_a_new_kernel_once(accelerator, tmp_path):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        x = sr.asarray([1.0, 2.0], device=sys.argv[1])
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda _: (x * x).tolist(), range(8))) == [[1, 4]] * 8
        print(sr.stats(x.device).compilations)
    """
    assert output_of(script, accelerator, SERRATE_CACHE_DIR=tmp_path) == "1"


def test_processes_fill_a_cold_cache_together(accelerator, tmp_path):
    def run(_):
        return output_of(COMPILATIONS, accelerator, SERRATE_CACHE_DIR=tmp_path)

    with ThreadPoolExecutor(4) as pool:
        assert "1" in list(pool.map(run, range(4)))
    assert run(4) == "0"
    assert [entry.suffix for entry in tmp_path.iterdir()] == [".kernel"]


@pytest.mark.parametrize("home", ["/proc/nowhere", None], ids=["unwritable", "unset"])
def test_no_home_is_needed(accelerator, home, tmp_path):
    # PoCL refuses to start without a cache of its own.
    settings = {"SERRATE_CACHE_DIR": None, "XDG_CACHE_HOME": None, "POCL_CACHE_DIR": tmp_path}
    assert output_of(COMPILATIONS, accelerator, HOME=home, **settings) == "1"


def test_no_name_or_value_of_the_users_becomes_source(accelerator, tmp_path):
    """An entry holds its kernel's source, so other names and values must find the same entries."""
    script = """
        device, name, number = sys.argv[1], sys.argv[2], int(sys.argv[3])

        def impl(self, x):
            rows = sr.shift(x * (number / 7), 1, axis=1, fill=number)
            return sr.max(rows + sr.positions(x) % number, axis=1, keepdims=True, empty=number) + x

        impl.__name__ = name
        where = "{0}[b *] -> {0}[b *]".format("X" * (1 + number % 3))
        module = type(name, (sr.Module,), {"impl": impl}, where=where)
        steps = sr.pipeline((name, module(), name + "2"), lambda x: x.to_padded(number))
        steps(sr.ragged([[1.0, 2.0], []], device=device)).tolist()
        print(sr.stats(device).compilations > 0)
    """
    first = output_of(script, accelerator, "Zebra", 1234567, SERRATE_CACHE_DIR=tmp_path)
    second = output_of(script, accelerator, "*/ Okapi", 7654322, SERRATE_CACHE_DIR=tmp_path)
    assert (first, second) == ("True", "False")
    entries = b"".join(entry.read_bytes() for entry in tmp_path.iterdir())
    assert b"Zebra" not in entries
    assert b"1234567" not in entries
