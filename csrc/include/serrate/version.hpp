#pragma once

// CMake and serrate.__version__ read it from here. Raise it in pyproject.toml too.
#define SERRATE_VERSION "0.1.0"
