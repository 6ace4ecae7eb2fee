"""The same queries in Awkward Array, on an array of records, with NumPy's histogram."""

from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from examples.adl.events import TOP_MASS, Z_MASS
from examples.adl.histograms import (
    BINS,
    BTAG,
    JET_PT,
    MET,
    SUM_PT,
    TRANSVERSE_MASS,
    TRIJET_PT,
    Axis,
)

Counts = list[NDArray[np.int64]]


def histogram(x: Any, axis: Axis) -> NDArray[np.int64]:
    return np.histogram(ak.to_numpy(ak.flatten(x, axis=None)), BINS, (0, axis.end))[0]


def with_momenta(particles: Any, **fields: Any) -> Any:
    pt, phi = particles.pt, particles.phi
    pz = pt * np.sinh(particles.eta)
    energy = np.sqrt(pt**2 + pz**2 + particles.mass**2)
    momenta = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pz, "energy": energy}
    return ak.zip(momenta | fields)


def total(tuples: Any, field: str) -> Any:
    first, *rest = ak.unzip(tuples)
    return sum((member[field] for member in rest), first[field])


def invariant_mass(tuples: Any) -> Any:
    px, py, pz, energy = (total(tuples, field) for field in ("px", "py", "pz", "energy"))
    return np.sqrt(np.maximum(energy**2 - px**2 - py**2 - pz**2, 0))


def missing_energy(events: Any) -> Counts:
    return [histogram(events.met.pt, MET)]


def all_jets(events: Any) -> Counts:
    return [histogram(events.jets.pt, JET_PT)]


def central_jets(events: Any) -> Counts:
    return [histogram(events.jets.pt[abs(events.jets.eta) < 1], JET_PT)]


def two_hard_jets(events: Any) -> Counts:
    return [histogram(events.met.pt[ak.sum(events.jets.pt > 40, axis=1) >= 2], MET)]


def muon_pair(events: Any) -> Counts:
    pairs = ak.combinations(with_momenta(events.muons, charge=events.muons.charge), 2)
    mass = invariant_mass(pairs)
    passes = ak.any((pairs["0"].charge != pairs["1"].charge) & (mass > 60) & (mass < 120), axis=1)
    return [histogram(events.met.pt[passes], MET)]


def best_trijet(events: Any) -> Counts:
    trijets = ak.combinations(with_momenta(events.jets, btag=events.jets.btag), 3)
    best = trijets[ak.argmin(abs(invariant_mass(trijets) - TOP_MASS), axis=1, keepdims=True)]
    best = ak.drop_none(ak.flatten(best))
    a, b, c = ak.unzip(best)
    return [
        histogram(np.hypot(total(best, "px"), total(best, "py")), TRIJET_PT),
        histogram(np.maximum(np.maximum(a.btag, b.btag), c.btag), BTAG),
    ]


def isolated_jets(events: Any) -> Counts:
    fields = ["pt", "eta", "phi"]
    leptons = ak.concatenate([events.electrons[fields], events.muons[fields]], axis=1)
    jets = events.jets[events.jets.pt > 30]
    jet, lepton = ak.unzip(ak.cartesian([jets, leptons[leptons.pt > 10]], nested=True))
    turn = abs(jet.phi - lepton.phi)
    squared = (jet.eta - lepton.eta) ** 2 + np.minimum(turn, 2 * np.pi - turn) ** 2
    return [histogram(ak.sum(jets.pt[~ak.any(squared < 0.4**2, axis=2)], axis=1), SUM_PT)]


def third_lepton(events: Any) -> Counts:
    events = events[ak.num(events.electrons) + ak.num(events.muons) >= 3]
    electrons = ak.with_field(events.electrons, events.electrons.charge, "kind")
    muons = ak.with_field(events.muons, 2 * events.muons.charge, "kind")
    leptons = ak.concatenate([electrons, muons], axis=1)
    position = ak.local_index(leptons)
    pairs = ak.combinations(with_momenta(leptons, kind=leptons.kind, position=position), 2)
    pairs = pairs[pairs["0"].kind == -pairs["1"].kind]
    best = ak.firsts(pairs[ak.argmin(abs(invariant_mass(pairs) - Z_MASS), axis=1, keepdims=True)])
    others = leptons[(position != best["0"].position) & (position != best["1"].position)]
    leading = ak.firsts(others[ak.argmax(others.pt, axis=1, keepdims=True)])
    squared = 2 * leading.pt * events.met.pt * (1 - np.cos(leading.phi - events.met.phi))
    return [histogram(np.sqrt(squared), TRANSVERSE_MASS)]


QUERIES = [
    missing_energy,
    all_jets,
    central_jets,
    two_hard_jets,
    muon_pair,
    best_trijet,
    isolated_jets,
    third_lepton,
]
