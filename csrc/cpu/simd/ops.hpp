// A vector function for every row of elementwise.def, under the row's name.
//
// Each exists for the lane types that its row has an expression for, so `requires` can tell which.
// Comparisons and predicates return a Mask, and `where` takes one. A lane's result depends on that
// lane's arguments alone, and no argument traps, so the unused lanes of a vector may hold anything.
#pragma once

#include "basic.hpp"
#include "division.hpp"
#include "exponential.hpp"
#include "logarithm.hpp"
#include "power.hpp"
#include "trigonometric.hpp"
