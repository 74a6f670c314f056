isofuse_library(isofuse_reference
  interpreter.cc portable.cc portable_product.cc portable_rows.cc sampling.cc)
target_link_libraries(isofuse_reference PUBLIC isofuse_contract PRIVATE isofuse_common)
