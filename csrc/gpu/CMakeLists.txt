file(GLOB kernels CONFIGURE_DEPENDS kernels/*.h)
serrate_add_folders(serrate_gpu .)
serrate_embed(serrate_gpu gpu/kernel_text.hpp serrate::detail::gpu ${kernels})
# CUDA and OpenCL open their drivers with dlopen.
target_link_libraries(serrate_core INTERFACE ${CMAKE_DL_LIBS})
