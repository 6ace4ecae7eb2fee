"""The queries in serrate. Each is one fused function, from the events to its histograms' counts.

A cut does not remove entries, but makes them NaN, which falls in no bin.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import serrate as sr
from examples.adl.events import TOP_MASS, Z_MASS, Events, Particles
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

Counts = list[sr.Tensor]
NAN = math.nan


def histogram(x: sr.Tensor | sr.Ragged, axis: Axis) -> sr.Tensor:
    flat = x.values if isinstance(x, sr.Ragged) else sr.reshape(x, (-1,))
    place = flat * (BINS / axis.end)
    bins = sr.where((place >= 0) & (place < BINS), place, BINS).astype(sr.int32)
    return sr.bincount(bins, BINS + 1)[:BINS]


def tuple_momenta(particles: Particles, n: int) -> list[Any]:
    """The summed px, py, pz and energy of every n particles of an event."""
    pt, eta, phi, mass = (particles[name] for name in ("pt", "eta", "phi", "mass"))
    pz = pt * sr.sinh(eta)
    energy = sr.sqrt(pt * pt + pz * pz + mass * mass)
    members = (sr.combinations(x, n) for x in (pt * sr.cos(phi), pt * sr.sin(phi), pz, energy))
    return [sum(rest, first) for first, *rest in members]


def invariant_mass(px: Any, py: Any, pz: Any, energy: Any) -> Any:
    return sr.sqrt(sr.maximum(energy * energy - px * px - py * py - pz * pz, 0))


def joined(collections: list[Particles], names: list[str]) -> Particles:
    """As one array, so that the fields are on one `Segments` and share their tuples."""
    rows = [sr.stack([particles[name] for name in names], axis=2) for particles in collections]
    both = sr.concat(rows, axis=1)
    return dict(zip(names, cast(list[sr.Ragged], sr.unstack(both, axis=2)), strict=True))


@sr.fuse
def missing_energy(events: Events) -> Counts:
    return [histogram(events.met["pt"], MET)]


@sr.fuse
def all_jets(events: Events) -> Counts:
    return [histogram(events.jets["pt"], JET_PT)]


@sr.fuse
def central_jets(events: Events) -> Counts:
    jets = events.jets
    return [histogram(sr.where(abs(jets["eta"]) < 1, jets["pt"], NAN), JET_PT)]


@sr.fuse
def two_hard_jets(events: Events) -> Counts:
    passes = sr.sum(events.jets["pt"] > 40, axis=1) >= 2
    return [histogram(sr.where(passes, events.met["pt"], NAN), MET)]


@sr.fuse
def muon_pair(events: Events) -> Counts:
    mass = invariant_mass(*tuple_momenta(events.muons, 2))
    first, second = sr.combinations(events.muons["charge"])
    passes = sr.any((first != second) & (mass > 60) & (mass < 120), axis=1)
    return [histogram(sr.where(passes, events.met["pt"], NAN), MET)]


@sr.fuse
def best_trijet(events: Events) -> Counts:
    px, py, pz, energy = tuple_momenta(events.jets, 3)
    best = sr.argmin(abs(invariant_mass(px, py, pz, energy) - TOP_MASS), axis=1, keepdims=True)
    a, b, c = sr.combinations(events.jets["btag"], 3)
    px, py, btag = (
        sr.take_along_axis(x, best, axis=1, fill=NAN)
        for x in (px, py, sr.maximum(sr.maximum(a, b), c))
    )
    return [histogram(sr.hypot(px, py), TRIJET_PT), histogram(btag, BTAG)]


@sr.fuse
def isolated_jets(events: Events) -> Counts:
    jets, leptons = events.jets, joined([events.electrons, events.muons], ["pt", "eta", "phi"])
    eta, phi, pt = (sr.cartesian(jets[name], leptons[name]) for name in ("eta", "phi", "pt"))
    turn = abs(phi[0] - phi[1])
    squared = sr.square(eta[0] - eta[1]) + sr.square(sr.minimum(turn, 2 * math.pi - turn))
    is_close = (squared < 0.4**2) & (pt[1] > 10)
    # A jet's pairs are adjacent, so they can be cut into a segment for each jet.
    partners = sr.zeros_like(jets["pt"], dtype=sr.int64) + leptons["pt"].lengths[:, None]
    is_near = sr.any(sr.Ragged.from_lengths(is_close.values, partners.values), axis=1)
    is_kept = (jets["pt"] > 30) & ~jets["pt"].with_values(is_near)
    return [histogram(sr.sum(jets["pt"], axis=1, where=is_kept), SUM_PT)]


@sr.fuse
def third_lepton(events: Events) -> Counts:
    # Kinds are opposite for the same flavour and opposite charges.
    electrons = events.electrons | {"kind": 1.0 * events.electrons["charge"]}
    muons = events.muons | {"kind": 2.0 * events.muons["charge"]}
    leptons = joined([electrons, muons], ["pt", "eta", "phi", "mass", "kind"])
    first, second = sr.combinations(leptons["kind"])
    distance = abs(invariant_mass(*tuple_momenta(leptons, 2)) - Z_MASS)
    best = sr.argmin(distance, axis=1, keepdims=True, where=first == -second)
    position = sr.positions(leptons["pt"])
    i, j = (sr.take_along_axis(x, best, axis=1, fill=-1) for x in sr.combinations(position))
    is_other = (i >= 0) & (position != i) & (position != j)
    leading = sr.argmax(leptons["pt"], axis=1, keepdims=True, where=is_other)
    pt, phi = (sr.take_along_axis(leptons[x], leading, axis=1, fill=NAN) for x in ("pt", "phi"))
    met_pt, met_phi = events.met["pt"][:, None], events.met["phi"][:, None]
    return [histogram(sr.sqrt(2 * pt * met_pt * (1 - sr.cos(phi - met_phi))), TRANSVERSE_MASS)]


class Query(NamedTuple):
    title: str
    run: Callable[[Events], Counts]
    axes: list[Axis]


QUERIES = [
    Query("all events", missing_energy, [MET]),
    Query("all jets", all_jets, [JET_PT]),
    Query("jets with |eta| < 1", central_jets, [JET_PT]),
    Query("two jets above 40 GeV", two_hard_jets, [MET]),
    Query("a muon pair of 60 to 120 GeV", muon_pair, [MET]),
    Query("the trijet nearest the top mass", best_trijet, [TRIJET_PT, BTAG]),
    Query("jets far from leptons", isolated_jets, [SUM_PT]),
    Query("the lepton beside a Z boson", third_lepton, [TRANSVERSE_MASS]),
]
