find_package(OpenMP REQUIRED COMPONENTS CXX)

serrate_add_folders(serrate_cpu . matmul attention nearest)
target_link_libraries(serrate_cpu PRIVATE OpenMP::OpenMP_CXX)
target_link_libraries(serrate_core INTERFACE ${OpenMP_CXX_LIBRARIES})

# Only the kernels are compiled per instruction set. isa.cpp checks the host for these flags.
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)
function(add_instruction_set name)
  serrate_add_objects(serrate_${name} ${kernel_sources})
  target_compile_definitions(serrate_${name} PRIVATE SERRATE_ISA=${name})
  # Vectors never cross from one set's code to another's, so notes on their ABI do not apply.
  target_compile_options(serrate_${name} PRIVATE -Wno-psabi ${ARGN})
endfunction()

add_instruction_set(baseline)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" SERRATE_X86_64)
if(SERRATE_X86_64)
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi2)
  add_instruction_set(avx2 ${avx2_flags})
  add_instruction_set(avx512 ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  target_sources(serrate_avx512 PRIVATE kernels/bfloat16/matmul.cpp)
endif()
