add_library(serrate_opencl OBJECT)
serrate_add_folders(serrate_opencl .)
target_link_libraries(serrate_opencl PRIVATE serrate_internals)
serrate_embed(serrate_opencl opencl/compiler.hpp serrate::detail::opencl_engine
              ${CMAKE_CURRENT_SOURCE_DIR}/dialect.cl ${CMAKE_CURRENT_SOURCE_DIR}/warps.cl)
target_sources(serrate PRIVATE $<TARGET_OBJECTS:serrate_opencl>)
target_link_libraries(serrate PRIVATE ${CMAKE_DL_LIBS})

if(SERRATE_TESTS)
  # A Python test builds this itself. The target tells the linter how.
  add_library(broken_platform OBJECT EXCLUDE_FROM_ALL
    ${PROJECT_SOURCE_DIR}/tests/cpp/broken_platform.cpp)

  add_executable(opencl_declarations ${PROJECT_SOURCE_DIR}/tests/cpp/opencl_declarations.cpp)
  target_link_libraries(opencl_declarations PRIVATE serrate_internals)
  add_test(NAME opencl_declarations COMMAND opencl_declarations)
  set_tests_properties(opencl_declarations PROPERTIES SKIP_RETURN_CODE 77)
endif()
