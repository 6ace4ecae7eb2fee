# How each folder's CMakeLists.txt adds to the core.

# What every target that sees the internals compiles with. Contraction would make fused and unfused
# results differ.
add_library(serrate_internals INTERFACE)
target_include_directories(serrate_internals INTERFACE
  csrc csrc/include . ${PROJECT_BINARY_DIR}/generated)
target_compile_options(serrate_internals INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno)

# All of the core's objects. libserrate, the Python module and tests of the internals each link it.
add_library(serrate_core INTERFACE)
target_link_libraries(serrate_core INTERFACE serrate_internals)

function(serrate_add_objects target)
  add_library(${target} OBJECT ${ARGN})
  target_link_libraries(${target} PRIVATE serrate_internals)
  target_sources(serrate_core INTERFACE $<TARGET_OBJECTS:${target}>)
endfunction()

# Most of a small file's compile time goes to the headers and templates that its neighbours use too,
# so each listed folder is compiled as one unit, with those of its subfolders that are not listed
# after it. No `kernels` folder is part of one.
function(serrate_add_folders target)
  serrate_add_objects(${target})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(folder IN LISTS ARGN)
    get_filename_component(folder ${folder} ABSOLUTE)
    get_filename_component(group ${folder} NAME)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "(^|/)kernels/")
    list(TRANSFORM sources PREPEND ${folder}/)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
    list(APPEND all ${sources})
  endforeach()
  list(REMOVE_DUPLICATES all)
  target_sources(${target} PRIVATE ${all})
  set_property(GLOBAL APPEND PROPERTY serrate_sources ${all})
endfunction()

# Compiles the files that match the patterns into `target`, as the strings that
# "<engine>/kernel_text.hpp" declares.
function(serrate_embed target engine namespace)
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${ARGN})
  set(stem ${PROJECT_BINARY_DIR}/generated/${engine}/kernel_text)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.cmake)
  string(REPLACE ";" "," files "${kernels}")
  set(embed ${CMAKE_COMMAND} -DNAMESPACE=${namespace} -DFILES=${files})
  # The header needs only the files' names, so other targets and the linter have it before a build.
  execute_process(COMMAND ${embed} -DOUTPUT=${stem}.hpp -P ${script} COMMAND_ERROR_IS_FATAL ANY)
  add_custom_command(OUTPUT ${stem}.cpp COMMAND ${embed} -DOUTPUT=${stem}.cpp -P ${script}
    DEPENDS ${script} ${kernels} VERBATIM)
  target_sources(${target} PRIVATE ${stem}.cpp)
endfunction()

# Exports only the symbols that a file in this folder lists.
function(serrate_limit_exports target map)
  set(map ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${map})
  target_link_options(${target} PRIVATE LINKER:--version-script=${map})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${map})
endfunction()
