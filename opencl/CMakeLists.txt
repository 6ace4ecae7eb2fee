file(GLOB kernels CONFIGURE_DEPENDS *.cl)
serrate_add_folders(serrate_opencl .)
serrate_embed(serrate_opencl opencl/compiler.hpp serrate::detail::opencl_engine ${kernels})
