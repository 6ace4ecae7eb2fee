"""Registering and installing plugins. Registration is for good, so each test has its own names."""

import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT, output_of, run_python

import serrate as sr

EXAMPLE = ROOT / "examples" / "plugin"


def test_an_object_s_public_methods_reach_every_backend():
    class Plugin:
        def negate(self, backend, x, times=1):
            """Flips signs."""
            backend.scal(-times, x)
            return backend.device

        def _private(self, backend):
            raise AssertionError

        @property
        def setting(self):
            raise AssertionError

    backend, x = sr.Backend("cpu"), sr.SharedTensor.from_array([1.0])
    sr.register_plugin(Plugin())
    event = backend.negate(x, times=3)
    assert (event.done(), event.result, x.read("cpu").item()) == (True, sr.cpu(), -3)
    assert backend.negate.__doc__ == "Flips signs."
    assert not hasattr(backend, "_private") and not hasattr(backend, "setting")


def test_a_module_adds_what_it_defines_and_not_what_it_imports():
    module = types.ModuleType("own")
    exec("from textwrap import dedent\ndef defined(backend): pass", module.__dict__)
    sr.register_plugin(module)
    assert hasattr(sr.Backend("cpu"), "defined") and not hasattr(sr.Backend("cpu"), "dedent")


@pytest.mark.parametrize(("name", "owner"), [("sigmoid", "nn"), ("device", "Backend")])
def test_a_name_clash_raises_and_adds_nothing(name, owner):
    plugin = types.SimpleNamespace(**{"a_fresh_name": lambda b: None, name: lambda b: None})
    with pytest.raises(ValueError, match=f"'{name}', and .*{owner} already has that name"):
        sr.register_plugin(plugin)
    assert not hasattr(sr.Backend("cpu"), "a_fresh_name")


@pytest.mark.parametrize("given", ["name", 3, None, lambda backend: None])
def test_what_has_no_public_functions_is_no_plugin(given):
    with pytest.raises(TypeError, match="a plugin is a module or object"):
        sr.register_plugin(given)


def test_threads_hold_for_one_operation_on_one_thread():
    def count_threads(backend, fails=False, config=None):
        if fails:
            raise KeyError
        with ThreadPoolExecutor(1) as pool:
            return sr.get_num_threads(), pool.submit(sr.get_num_threads).result(), config

    sr.register_plugin(types.SimpleNamespace(count_threads=count_threads))
    backend, usual = sr.Backend("cpu"), sr.get_num_threads()
    config = sr.OperationConfig(threads=usual + 1)
    assert backend.count_threads(config=config).result == (usual + 1, usual, config)
    with pytest.raises(KeyError):
        backend.count_threads(True, config)
    assert backend.count_threads().result == (usual, usual, None)


def site(folder):
    return f"sys.path.append({str(folder)!r})\n"


def test_installing_the_example_adds_its_operation(tmp_path):
    pytest.importorskip("flit_core")
    options = ("--no-index", "--no-deps", "--no-build-isolation", "--target", tmp_path)
    done = run_python("-m", "pip", "install", *options, EXAMPLE)
    assert done.returncode == 0, done.stderr
    script = (
        "x, out = sr.SharedTensor.from_array([1.0, 3.0]), sr.SharedTensor(2)\n"
        "sr.Backend('cpu').standardize(x, out, eps=0.0).wait()\n"
        "print(out.read('cpu').tolist())"
    )
    assert output_of(site(tmp_path) + script) == "[-1.0, 1.0]"
    assert not hasattr(sr.Backend("cpu"), "standardize")


def test_a_broken_or_clashing_package_costs_only_its_own_names(tmp_path):
    (tmp_path / "rival.py").write_text("def relu(backend): pass\ndef own(backend): return 5")
    (tmp_path / "packages-1.dist-info").mkdir()
    (tmp_path / "packages-1.dist-info" / "METADATA").write_text("Name: packages\nVersion: 1\n")
    entries = "[serrate.plugins]\na = absent_module\nb = rival\n"
    (tmp_path / "packages-1.dist-info" / "entry_points.txt").write_text(entries)
    script = """
import warnings
backend = sr.Backend("cpu")
with warnings.catch_warnings(record=True) as caught:
    print(backend.own().result, len(caught), hasattr(backend, "tanh"))
for name in ("relu", "missing"):
    try:
        getattr(backend, name)
    except (ValueError, AttributeError) as error:
        print(error)
"""
    works, clash, missing = output_of(site(tmp_path) + script).splitlines()
    assert works == "5 2 True"
    assert "rival has an operation 'relu'" in clash and "Uninstall" in clash
    assert "absent_module failed to load" in missing
