file(GLOB kernels CONFIGURE_DEPENDS dialect.cuh kernels/*)
serrate_add_folders(serrate_cuda .)
serrate_embed(serrate_cuda cuda/kernel_text.hpp serrate::detail::cuda_engine ${kernels})
