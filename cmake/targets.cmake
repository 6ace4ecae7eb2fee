# How each folder's CMakeLists.txt adds to the core.

# What every target that sees the internals compiles with. Contraction would make fused and unfused
# results differ.
add_library(serrate_internals INTERFACE)
target_include_directories(serrate_internals INTERFACE csrc csrc/include .)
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
# so each folder is compiled as one unit.
function(serrate_add_folders target)
  serrate_add_objects(${target})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(folder IN LISTS ARGN)
    get_filename_component(folder ${folder} ABSOLUTE)
    get_filename_component(group ${folder} NAME)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    target_sources(${target} PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
    set_property(GLOBAL APPEND PROPERTY serrate_sources ${sources})
  endforeach()
endfunction()

# Compiles the text of kernel files into `target`, as the strings that `header` declares.
function(serrate_embed target header namespace)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/kernel_text.cpp)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.cmake)
  string(REPLACE ";" "," files "${ARGN}")
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DHEADER=${header} -DNAMESPACE=${namespace}
            -DFILES=${files} -P ${script}
    DEPENDS ${script} ${ARGN} VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()

# Exports only the symbols that a file in this folder lists.
function(serrate_limit_exports target map)
  if(NOT APPLE)
    set(map ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${map})
    target_link_options(${target} PRIVATE LINKER:--version-script=${map})
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${map})
  endif()
endfunction()
