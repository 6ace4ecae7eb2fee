// The calls into OpenMP. omp.h belongs to each compiler, so the linter has none.
#pragma once

extern "C" {
int omp_get_level();
int omp_get_max_threads();
int omp_get_num_places();
int omp_get_num_procs();
int omp_get_thread_num();
}
