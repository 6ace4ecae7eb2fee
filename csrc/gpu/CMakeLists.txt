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

# Objects rather than plain sources, so that tests can link what the library hides.
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.h)
add_library(serrate_gpu OBJECT)
serrate_add_folders(serrate_gpu .)
target_link_libraries(serrate_gpu PRIVATE serrate_internals)
serrate_embed(serrate_gpu gpu/kernel_text.hpp serrate::detail::gpu ${kernels})
target_sources(serrate PRIVATE $<TARGET_OBJECTS:serrate_gpu>)
