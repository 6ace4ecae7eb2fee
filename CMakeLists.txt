cmake_minimum_required(VERSION 3.20)
project(serrate VERSION 0.1.0 LANGUAGES CXX)

option(SERRATE_PYTHON "Build the Python modules" OFF)
option(SERRATE_TESTS "Build the C++ tests" OFF)

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# The kernels are vectorized by hand, so -O3 would only lengthen the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# What every target that sees the internals compiles with. Contraction would make fused and unfused
# results differ.
add_library(serrate_internals INTERFACE)
target_include_directories(serrate_internals INTERFACE csrc csrc/include .)
target_compile_options(serrate_internals INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno)

# Adds the sources of some folders to a target. Most of a small file's compile time goes to the
# headers and templates that its neighbours use too, so each folder is compiled as one unit.
function(serrate_add_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(folder IN LISTS ARGN)
    get_filename_component(folder ${folder} ABSOLUTE)
    get_filename_component(group ${folder} NAME)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    target_sources(${target} PRIVATE ${sources})
    set_source_files_properties(${sources} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
    set_property(GLOBAL APPEND PROPERTY serrate_sources ${sources})
  endforeach()
endfunction()

add_library(serrate SHARED)
serrate_add_folders(serrate csrc/core csrc/program csrc/graph csrc/ops csrc/ops/indexing)
add_library(serrate::serrate ALIAS serrate)
target_compile_features(serrate PUBLIC cxx_std_20)
target_include_directories(serrate PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include>)
target_link_libraries(serrate PRIVATE serrate_internals)

if(SERRATE_TESTS)
  enable_testing()
  find_package(Threads REQUIRED)
  add_executable(core_test tests/cpp/core_test.cpp)
  target_link_libraries(core_test PRIVATE serrate::serrate Threads::Threads)
  add_test(NAME core COMMAND core_test)

  add_executable(on_test tests/cpp/on_test.cpp)
  target_link_libraries(on_test PRIVATE serrate::serrate)
  add_test(NAME on COMMAND on_test)
  add_test(NAME on_mixing_does_not_compile
    COMMAND ${CMAKE_CXX_COMPILER} ${CMAKE_CXX20_STANDARD_COMPILE_OPTION} -fsyntax-only
      -I${PROJECT_SOURCE_DIR}/csrc/include -DMIX_DEVICES ${PROJECT_SOURCE_DIR}/tests/cpp/on_test.cpp)
  set_tests_properties(on_mixing_does_not_compile PROPERTIES
    PASS_REGULAR_EXPRESSION "deleted.*OperandsMustBeOnOneDevice")
endif()

# Each engine adds its own sources to the library.
add_subdirectory(csrc/cpu)
add_subdirectory(csrc/gpu)
add_subdirectory(cuda)
add_subdirectory(opencl)

if(SERRATE_TESTS)
  # Never built: the target tells the linter how to compile each file alone.
  get_property(sources GLOBAL PROPERTY serrate_sources)
  add_library(separate_sources OBJECT EXCLUDE_FROM_ALL ${sources})
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_link_libraries(separate_sources PRIVATE serrate_internals OpenMP::OpenMP_CXX)
endif()

if(SERRATE_PYTHON)
  add_subdirectory(csrc/bindings)
endif()
