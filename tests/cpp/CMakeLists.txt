find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

# These use libserrate as any program does.
foreach(name core kernels on threads)
  add_executable(${name}_test ${name}_test.cpp)
  target_link_libraries(${name}_test PRIVATE serrate::serrate Threads::Threads)
  add_test(NAME ${name} COMMAND ${name}_test)
endforeach()
add_test(NAME on_mixing_does_not_compile
  COMMAND ${CMAKE_CXX_COMPILER} ${CMAKE_CXX20_STANDARD_COMPILE_OPTION} -fsyntax-only
    -I${PROJECT_SOURCE_DIR}/csrc/include -DMIX_DEVICES ${CMAKE_CURRENT_SOURCE_DIR}/on_test.cpp)
set_tests_properties(on_mixing_does_not_compile PROPERTIES
  PASS_REGULAR_EXPRESSION "deleted.*OperandsMustBeOnOneDevice")

# These each test one file of an engine.
foreach(source csrc/cpu/runtime/host.cpp cuda/block_cache.cpp)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name}_test ${name}_test.cpp ${PROJECT_SOURCE_DIR}/${source})
  target_link_libraries(${name}_test PRIVATE serrate_internals)
  add_test(NAME ${name} COMMAND ${name}_test)
endforeach()
target_link_libraries(host_test PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})

add_executable(paired_gemm_test paired_gemm_test.cpp
  ${PROJECT_SOURCE_DIR}/csrc/cpu/kernels/bfloat16/matmul.cpp)
target_include_directories(paired_gemm_test BEFORE PRIVATE emulated)
target_compile_definitions(paired_gemm_test PRIVATE SERRATE_ISA=baseline)
target_link_libraries(paired_gemm_test PRIVATE serrate_core Threads::Threads)
add_test(NAME paired_gemm COMMAND paired_gemm_test)

# These each test one header.
foreach(name attrs backoff small_vector)
  add_executable(${name}_test ${name}_test.cpp)
  target_link_libraries(${name}_test PRIVATE serrate_internals)
  add_test(NAME ${name} COMMAND ${name}_test)
endforeach()

# These look inside the GPU engines, and skip themselves without NVRTC or the vendors' headers.
add_executable(cuda_kernels_compile
  cuda_kernels/compile.cpp cuda_kernels/portable_cases.cpp cuda_kernels/tensor_core_cases.cpp)
add_executable(cuda_declarations cuda_declarations.cpp)
add_executable(opencl_declarations opencl_declarations.cpp)
foreach(name cuda_kernels_compile cuda_declarations opencl_declarations)
  target_link_libraries(${name} PRIVATE serrate_internals)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
target_link_libraries(cuda_kernels_compile PRIVATE serrate_core Threads::Threads)

get_filename_component(nvrtc_folder "$ENV{SERRATE_NVRTC}" DIRECTORY)
foreach(header cuda nvrtc)
  find_path(SERRATE_${header}_HEADERS ${header}.h PATH_SUFFIXES include
    HINTS ENV CUDA_HOME /usr/local/cuda ${nvrtc_folder}/..)
  if(SERRATE_${header}_HEADERS)
    target_include_directories(cuda_declarations SYSTEM PRIVATE ${SERRATE_${header}_HEADERS})
  endif()
endforeach()

# Never built: the target tells editors and the linter how to compile each file alone.
get_property(sources GLOBAL PROPERTY serrate_sources)
add_library(separate_sources OBJECT EXCLUDE_FROM_ALL ${sources} broken_platform.cpp
  mock_cuda.cpp ${PROJECT_SOURCE_DIR}/examples/native/main.cpp)
target_link_libraries(separate_sources PRIVATE serrate_internals OpenMP::OpenMP_CXX)
