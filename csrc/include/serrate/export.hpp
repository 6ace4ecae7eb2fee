#pragma once

// Marks what libserrate exports. Whatever is in `detail` is exported for the Python modules alone.
#define SERRATE_API __attribute__((visibility("default")))
