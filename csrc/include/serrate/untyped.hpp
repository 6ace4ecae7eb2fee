// Everything but On<D>. Here each op is one function, so its name can be passed as a pointer.
#pragma once

#include "serrate/array.hpp"
#include "serrate/creation.hpp"
#include "serrate/device.hpp"
#include "serrate/dlpack.hpp"
#include "serrate/dtype.hpp"
#include "serrate/error.hpp"
#include "serrate/frameworks.hpp"
#include "serrate/fuse.hpp"
#include "serrate/indexing.hpp"
#include "serrate/linalg.hpp"
#include "serrate/math.hpp"
#include "serrate/packing.hpp"
#include "serrate/reductions.hpp"
#include "serrate/scans.hpp"
#include "serrate/sorting.hpp"
#include "serrate/views.hpp"
