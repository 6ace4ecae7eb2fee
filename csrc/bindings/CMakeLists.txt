find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3.0 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(_core NO_EXTRAS ${sources})
# The bindings need internals that libserrate hides, so the module has the core's objects itself.
target_link_libraries(_core PRIVATE serrate_core)
serrate_limit_exports(_core module.map)
target_link_options(_core PRIVATE LINKER:--wrap=__gxx_personality_v0) # See daemon_threads.cpp.
# Most of a file's compile time goes to pybind11's own code, so they are compiled as one.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(SERRATE_TESTS)
  # Never built: the target tells editors how to compile each file alone.
  add_library(separate_bindings OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(separate_bindings PRIVATE pybind11::module serrate_internals)
endif()

set(python_folder ${PROJECT_SOURCE_DIR}/python)
foreach(module _arrow_abi _lists _sdk)
  add_custom_command(OUTPUT ${module}.cpp VERBATIM
    DEPENDS ${module}.pyx ${python_folder}/serrate/_sdk.pxd
    COMMAND Python::Interpreter -m cython --cplus --module-name serrate.${module}
      -I ${python_folder} ${CMAKE_CURRENT_SOURCE_DIR}/${module}.pyx -o ${module}.cpp)
  python_add_library(${module} MODULE WITH_SOABI ${CMAKE_CURRENT_BINARY_DIR}/${module}.cpp)
endforeach()
target_include_directories(_lists PRIVATE ${PROJECT_SOURCE_DIR}/csrc)

install(TARGETS _core _arrow_abi _lists _sdk LIBRARY DESTINATION .)
