"""Checks an installed serrate with NumPy alone: its files, then the main job on every device.

--self-contained also checks that OpenMP's runtime and NVRTC did not come from the system. Any other
argument is a device that must be present.
"""

import importlib.metadata
import sys
from pathlib import Path

import numpy as np

import serrate as sr
from serrate import steps

package = Path(sr.__file__).parent
assert not package.is_relative_to(Path(__file__).parents[2] / "python"), package
assert sr.__version__ == importlib.metadata.version("serrate")
for name in (
    "py.typed",
    "_core.pyi",
    "__init__.pxd",
    "include/serrate/serrate.hpp",
    "lib/libserrate.so.0",
    "lib/cmake/serrate/serrateConfig.cmake",
):
    assert (package / name).is_file(), name

frameworks = sr.frameworks()
assert [each.name for each in frameworks] == ["cpu", "cuda", "opencl"]
assert all(each.available or each.reason for each in frameworks)
assert {sr.device(name) for name in sys.argv[1:] if name[0] != "-"} <= set(sr.devices())

rng = np.random.default_rng(0)
rows = [rng.normal(size=(length, 8)) for length in [*rng.integers(1, 60, 500), 70_000]]
weights = rng.normal(size=(8, 4))
spread = sr.pipeline(("x", steps.mean, "m"), (("x", "m"), steps.residuals), steps.square, steps.sum)

for device in sr.devices():
    batch = sr.ragged(rows, sr.float32, device)
    expected = np.array([np.square(x - x.mean(0)).sum(0) for x in rows])
    np.testing.assert_allclose(spread(batch).numpy(), expected, rtol=1e-4, atol=1e-5)
    assert len(spread.explain(batch).kernels) == 1

    shares = sr.softmax(batch @ sr.asarray(weights, dtype=sr.float32, device=device), axis=1)
    expected = np.concatenate([np.exp(x @ weights) / np.exp(x @ weights).sum(0) for x in rows])
    np.testing.assert_allclose(shares.values.numpy(), expected, rtol=1e-4)

    gradient = sr.grad(lambda r: sr.sum(spread(r)))(batch)
    expected = np.concatenate([2 * (x - x.mean(0)) for x in rows])
    np.testing.assert_allclose(gradient.values.numpy(), expected, atol=1e-4)

if "--self-contained" in sys.argv:
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    runtimes = [Path(path) for path in mapped if "libgomp" in path or "libnvrtc" in path]
    assert runtimes and all(path.is_relative_to(package.parent) for path in runtimes), runtimes

print(f"serrate {sr.__version__} with NumPy {np.__version__} works on", *sr.devices())
