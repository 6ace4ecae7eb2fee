"""Made-up collisions, with about as many particles as those of the CMS detector, and their file."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import serrate as sr

Z_MASS, TOP_MASS, MUON_MASS, ELECTRON_MASS = 91.2, 172.5, 0.1057, 0.000511  # In GeV.

Columns = dict[str, NDArray[Any]]
Particles = dict[str, sr.Ragged]  # A segment for each event, and a row for each particle.


class Events(NamedTuple):
    jets: Particles  # pt, eta, phi, mass, btag
    muons: Particles  # pt, eta, phi, mass, charge
    electrons: Particles
    met: dict[str, sr.Tensor]  # pt and phi of the missing transverse energy.


class Collection(NamedTuple):
    lengths: NDArray[np.int64]
    columns: Columns


class Sample(NamedTuple):
    """Events in NumPy."""

    collections: dict[str, Collection]
    met: Columns


def _momenta(rng: np.random.Generator, count: int, least: float, scale: float) -> Columns:
    return {
        "pt": least + rng.exponential(scale, count),
        "eta": rng.normal(0, 1.4, count),
        "phi": rng.uniform(-np.pi, np.pi, count),
    }


def _narrowed(columns: Columns) -> Columns:
    return {name: x.astype("i4" if name == "charge" else "f4") for name, x in columns.items()}


def _jets(rng: np.random.Generator, events: int) -> Collection:
    lengths = rng.negative_binomial(2, 2 / (2 + 3.2), events)  # 3.2 on average, with a long tail.
    jets = _momenta(rng, lengths.sum(), 15, 25)
    jets["mass"] = jets["pt"] * rng.uniform(0.1, 0.25, lengths.sum())
    jets["btag"] = rng.beta(0.7, 2.5, lengths.sum())
    return Collection(lengths, _narrowed(jets))


def _leptons(
    rng: np.random.Generator, events: int, mass: float, strays: float, decays: float
) -> Collection:
    """In the fraction `decays` of the events, the first two come from a Z boson."""
    has_z = rng.random(events) < decays
    lengths = rng.poisson(strays, events) + 2 * has_z
    leptons = _momenta(rng, lengths.sum(), 5, 25)
    leptons["mass"] = np.full(lengths.sum(), mass)
    leptons["charge"] = rng.choice([-1, 1], lengths.sum())

    a = (np.cumsum(lengths) - lengths)[has_z]
    b = a + 1
    pt, eta, phi = leptons["pt"], leptons["eta"], leptons["phi"]
    phi[b] = (phi[a] + rng.normal(0, 0.5, len(a))) % (2 * np.pi) - np.pi  # Nearly back to back.
    opening = np.cosh(eta[a] - eta[b]) - np.cos(phi[a] - phi[b])
    pt[b] = rng.normal(Z_MASS, 3, len(a)) ** 2 / (2 * pt[a] * opening)
    leptons["charge"][b] = -leptons["charge"][a]
    return Collection(lengths, _narrowed(leptons))


def simulate(events: int, seed: int = 0) -> Sample:
    rng = np.random.default_rng(seed)
    collections = {
        "jets": _jets(rng, events),
        "muons": _leptons(rng, events, MUON_MASS, strays=1.0, decays=0.15),
        "electrons": _leptons(rng, events, ELECTRON_MASS, strays=0.2, decays=0.05),
    }
    met = {"pt": rng.gamma(2, 12, events), "phi": rng.uniform(-np.pi, np.pi, events)}
    return Sample(collections, _narrowed(met))


def write(sample: Sample, path: Path) -> None:
    """A list of structs for each kind of particle, and a struct for the missing energy."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def required(arrays: dict[str, Any]) -> list[Any]:
        """A field that may be null would cost Awkward an option type."""
        return [pa.field(name, x.type, nullable=False) for name, x in arrays.items()]

    def structs(columns: Columns) -> Any:
        arrays = {name: pa.array(x) for name, x in columns.items()}
        return pa.StructArray.from_arrays(list(arrays.values()), fields=required(arrays))

    def lists(lengths: NDArray[np.int64], columns: Columns) -> Any:
        items, offsets = structs(columns), np.append(0, np.cumsum(lengths))
        kind = pa.large_list(*required({"item": items}))
        return pa.LargeListArray.from_arrays(offsets, items, kind)

    table = {name: lists(*each) for name, each in sample.collections.items()}
    table["met"] = structs(sample.met)
    write_table: Any = pq.write_table  # PyArrow is only partly annotated.
    write_table(pa.table(table, pa.schema(required(table))), path)


def read(path: Path, device: sr.Device) -> Events:
    import pyarrow.parquet as pq

    read_table: Any = pq.read_table
    table = read_table(path).flatten()

    def particles(name: str, extra: str) -> Particles:
        fields = sr.Ragged.from_arrow(table[name], fields=["pt", "eta", "phi", "mass", extra])
        return {field: r.to(device) for field, r in fields.items()}

    met = {x: sr.asarray(table[f"met.{x}"].to_numpy(), device=device) for x in ("pt", "phi")}
    muons, electrons = particles("muons", "charge"), particles("electrons", "charge")
    return Events(particles("jets", "btag"), muons, electrons, met)
