find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3.0 CONFIG REQUIRED)

pybind11_add_module(_core NO_EXTRAS arrays.cpp backend.cpp batches.cpp convert.cpp elementwise.cpp
  exchange.cpp functions.cpp linalg.cpp module.cpp recording.cpp tracing.cpp)
target_link_libraries(_core PRIVATE serrate serrate_internals)
if(APPLE)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "@loader_path/lib")
else()
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
endif()

add_custom_command(OUTPUT _lists.cpp DEPENDS _lists.pyx VERBATIM
  COMMAND Python::Interpreter -m cython --cplus --module-name serrate._lists
    ${CMAKE_CURRENT_SOURCE_DIR}/_lists.pyx -o _lists.cpp)
python_add_library(_lists MODULE WITH_SOABI ${CMAKE_CURRENT_BINARY_DIR}/_lists.cpp)

install(TARGETS _core _lists LIBRARY DESTINATION serrate COMPONENT python)
install(TARGETS serrate LIBRARY DESTINATION serrate/lib COMPONENT python)
