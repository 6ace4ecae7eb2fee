file(GLOB kernels CONFIGURE_DEPENDS dialect.cuh kernels/*)
add_library(serrate_cuda OBJECT)
serrate_add_folders(serrate_cuda .)
target_link_libraries(serrate_cuda PRIVATE serrate_internals)
serrate_embed(serrate_cuda cuda/kernel_text.hpp serrate::detail::cuda_engine ${kernels})
target_sources(serrate PRIVATE $<TARGET_OBJECTS:serrate_cuda>)
target_link_libraries(serrate PRIVATE ${CMAKE_DL_LIBS})

if(SERRATE_TESTS)
  find_package(Threads REQUIRED)
  set(root ${PROJECT_SOURCE_DIR})
  # The library hides these, so the test takes its own copy.
  add_executable(cuda_kernels_compile ${root}/tests/cpp/cuda_kernels_compile.cpp
    ${root}/csrc/core/settings.cpp ${root}/csrc/program/builder.cpp
    ${root}/csrc/program/user_kernel.cpp)
  target_link_libraries(cuda_kernels_compile PRIVATE
    serrate serrate_cuda serrate_gpu serrate_internals Threads::Threads ${CMAKE_DL_LIBS})
  add_test(NAME cuda_kernels_compile COMMAND cuda_kernels_compile)
  set_tests_properties(cuda_kernels_compile PROPERTIES LABELS nvrtc SKIP_RETURN_CODE 77)

  add_executable(cuda_declarations ${root}/tests/cpp/cuda_declarations.cpp)
  target_link_libraries(cuda_declarations PRIVATE serrate_internals)
  get_filename_component(nvrtc_folder "$ENV{SERRATE_NVRTC}" DIRECTORY)
  foreach(header cuda nvrtc)
    find_path(SERRATE_${header}_HEADERS ${header}.h PATH_SUFFIXES include
      HINTS ENV CUDA_HOME /usr/local/cuda ${nvrtc_folder}/..)
    if(SERRATE_${header}_HEADERS)
      target_include_directories(cuda_declarations SYSTEM PRIVATE ${SERRATE_${header}_HEADERS})
    endif()
  endforeach()
  add_test(NAME cuda_declarations COMMAND cuda_declarations)
  set_tests_properties(cuda_declarations PROPERTIES SKIP_RETURN_CODE 77)
endif()
