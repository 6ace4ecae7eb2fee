serrate_add_folders(serrate_gpu .)
serrate_embed(serrate_gpu gpu serrate::detail::gpu *.h)
# CUDA and OpenCL open their drivers with dlopen.
target_link_libraries(serrate_core INTERFACE ${CMAKE_DL_LIBS})
