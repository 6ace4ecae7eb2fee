#pragma once

// Marks what libserrate exports: the public API, and nothing in `detail`.
#define SERRATE_API __attribute__((visibility("default")))
