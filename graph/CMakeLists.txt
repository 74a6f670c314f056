isofuse_library(isofuse_graph
  builder.cc
  dump.cc
  formats.cc
  ops.cc
  verifier.cc
  weight.cc
  fusion/add_rms_norm.cc
  fusion/attention.cc
  fusion/fusion.cc
  fusion/gated_product.cc
  fusion/norm_product.cc
  fusion/product_bias.cc
  fusion/product_residual.cc
  fusion/qkv.cc
  fusion/rewriter.cc
  plan/plan.cc)
target_link_libraries(isofuse_graph PUBLIC absl::status absl::statusor absl::strings absl::str_format)
