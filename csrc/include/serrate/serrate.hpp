#pragma once

#include "serrate/on.hpp"
#include "serrate/on_ops.hpp"
#include "serrate/untyped.hpp"
