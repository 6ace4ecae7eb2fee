serrate_add_folders(serrate_cuda .)
serrate_embed(serrate_cuda cuda serrate::detail::cuda_engine *.cuh *.h)
