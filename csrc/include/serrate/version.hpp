#pragma once

// CMake, pyproject.toml and serrate.__version__ read it from here.
#define SERRATE_VERSION "0.1.0"
