serrate_add_folders(serrate_opencl .)
serrate_embed(serrate_opencl opencl serrate::detail::opencl_engine *.cl)
