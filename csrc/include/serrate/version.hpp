#pragma once

// The one place that has the version: CMake and the Python package read it from here.
#define SERRATE_VERSION "0.1.0"
