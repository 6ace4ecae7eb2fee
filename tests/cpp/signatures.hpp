// Compares our declarations of a driver's functions with its maker's.
#pragma once

#include <type_traits>

// Whether two types are passed alike. Handles point to incomplete types, and enums stand for ints.
template <class Ours, class Theirs>
constexpr bool passed_alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return passed_alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else if constexpr (std::is_scalar_v<Ours> && std::is_scalar_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
  } else {
    return !std::is_scalar_v<Ours> && !std::is_scalar_v<Theirs>;
  }
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool called_alike(OurResult (* /*ours*/)(Ours...),
                            TheirResult (* /*theirs*/)(Theirs...)) {
  return passed_alike<OurResult, TheirResult>() && (passed_alike<Ours, Theirs>() && ...);
}
