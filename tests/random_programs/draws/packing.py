"""Padding, and taking a batch apart or putting it together."""

from .common import MATRICES, NOT_SCALAR, SIDES, draw


@draw(3)
def pad(d):
    x = d.pick(ragged=True)
    options = d.options(max_length=(0.4, d.choice([0, 1, 3, 4, 33])), side=(0.5, d.choice(SIDES)))
    if d.chance(0.5):
        d.step(f"{x}.to_padded({d.number(x.dtype)}{options})", "to_padded")
        return
    options += d.options(fill=(0.5, d.number(x.dtype))) or d.options(pad_minf=(0.4, True))
    masks = d.chance(0.4)
    options += f", return_presence_mask=True)[{d.between(0, 1)}]" if masks else ")"
    d.step(f"sr.pack_segments({x}.values, {x}.segments{options}")


@draw(3)
def unpad(d):
    x, side = d.pick(ragged=False, ranks=MATRICES), d.options(side=(0.5, d.choice(SIDES)))
    if d.chance(0.4):
        mask = d.like(x, lambda form: form[:2], d.choice(["bool", "bool", "uint8", "int64"]))
        rows = d.step(f"sr.Ragged.from_padded({x}, mask={mask})")
        if d.chance(0.5):
            d.step(f"{rows}.to_padded({d.number(x.dtype)}, mask={mask})", "to_padded")
        return
    cuts = d.chance(0.25)

    def bounds(values):
        return 0, values[x].shape[1] + 1 + 2 * cuts

    lengths = d.like(x, lambda form: form[:1], d.integer_dtype(), bounds=bounds)
    if cuts:
        d.step(f"sr.unpack_segments({x}, {lengths}, max_length={x.shape[1]}{side})")
    else:
        d.step(f"sr.{d.choice(['unpack_segments', 'Ragged.from_padded'])}({x}, {lengths}{side})")


@draw(4)
def segments(d):
    x = d.pick(ragged=True)
    if d.chance(0.6):
        choices = [f"sr.positions({x})", f"sr.segment_ids({x})", f"{x}.values", f"{x}.offsets"]
        d.step(d.choice(choices))
        return
    values = d.step(f"{x}.values * 2") if d.chance(0.6) else d.pick(False, NOT_SCALAR)
    choices = [
        f"{x}.with_values({values})",
        f"sr.Ragged.from_lengths({values}, {x}.segments)",
        f"sr.Ragged.from_offsets({values}, {x}.offsets)",
    ]
    d.step(d.choice(choices))
