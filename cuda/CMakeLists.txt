file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(serrate_cuda OBJECT ${sources})
target_link_libraries(serrate_cuda PRIVATE serrate_internals)
serrate_embed(serrate_cuda cuda/compiler.hpp serrate::detail::cuda_engine
              ${CMAKE_CURRENT_SOURCE_DIR}/dialect.cuh)
target_sources(serrate PRIVATE $<TARGET_OBJECTS:serrate_cuda>)
target_link_libraries(serrate PRIVATE ${CMAKE_DL_LIBS})
